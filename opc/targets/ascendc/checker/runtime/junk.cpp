#include "junk.h"

#include <vector>

namespace checker {
namespace {

struct Origin {
  const char* what;
  Site site;
};

// The first entry stands for all that do not fit.
std::vector<Origin> origins{{"memory that was never written", Site()}};

}  // namespace

Junk junk_from(const char* what) {
  Site site = current_call.site;
  size_t index = 0;
  auto is_same = [&](const Origin& other) {
    return other.what == what && other.site.line == site.line && other.site.file == site.file;
  };
  while (index < origins.size() && !is_same(origins[index])) ++index;
  if (index > 0xff) return ALL_BITS;
  if (index == origins.size()) origins.push_back({what, site});
  return index << 8 | ALL_BITS;
}

std::string origin_of(Junk junk) {
  const Origin& origin = origins[junk >> 8];
  return origin.what + (origin.site.file ? " at " + place(origin.site) : "");
}

}  // namespace checker
