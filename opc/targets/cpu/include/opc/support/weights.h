// Reading a weights file. It is a safetensors file: the length of a JSON header, the header, then the data.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "../model.h"
#include "sha256.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {

struct WeightReader : WeightFile {
  // The file is read, not mapped: a mapped one could change under the model, or end the process by shrinking.
  const char* read(const char* path, const Weight* weights, int count) {
    const int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return OPC_FAILURE(BAD_WEIGHTS, "the weights are missing: their file cannot be opened");
    const i64 size = lseek(file, 0, SEEK_END);
    i64 done = 0;
    bytes = allocate(size_max(size, 0));
    for (i64 step; bytes && done < size && (step = pread(file, bytes + done, size_min(size - done, 1 << 30), done)) > 0;) {
      done += step;
    }
    close(file);
    if (!bytes) return out_of_memory;
    if (done < 8 || *reinterpret_cast<u64*>(bytes) > u64(done - 8)) return OPC_FAILURE(BAD_WEIGHTS, "the weights file is cut short, or is no weights file");
    data = bytes + 8 + *reinterpret_cast<u64*>(bytes), end = bytes + done;
    if (const char* error = check_version()) return error;
    for (const Weight* weight = weights; weight < weights + count; ++weight) {
      const char* const content = static_cast<const char*>(find(static_cast<WeightFile*>(this), weight->name, weight->bytes));
      if (!content) return wrong_weights;
      Sha256 digest;
      digest.update(weight->preamble, __builtin_strlen(weight->preamble));
      digest.update(content, weight->bytes);
      if (!digest.finishes_as(weight->name + 1)) return OPC_FAILURE(BAD_WEIGHTS, "the weights file is damaged: a weight does not match its digest");
    }
    return nullptr;
  }

  static const void* find(void* context, const char* name, i64 length) {
    const WeightReader file{*static_cast<WeightFile*>(context)};
    const char* digit = file.after(file.after(file.after(file.bytes + 8, name), "data_offsets"), "[");
    i64 offset = 0;
    for (; digit < file.data && *digit != ',' && offset < max_size; ++digit) {
      if (*digit >= '0' && *digit <= '9') offset = 10 * offset + *digit - '0';
    }
    return digit < file.data && offset + length <= file.end - file.data ? file.data + offset : nullptr;
  }

 private:
  // The place after the next `word` in the header, or else the header's end.
  const char* after(const char* text, const char* word) const {
    for (const i64 length = __builtin_strlen(word); data - text >= length; ++text) {
      if (__builtin_memcmp(text, word, length) == 0) return text + length;
    }
    return data;
  }

  const char* check_version() const {
    const char* const version = after(after(bytes + 8, "\"opc.version\""), "\"");
    const i64 length = size_min(after(version, "\"") - version - 1, 16);
    if (version == data || (length == 1 && *version == '1')) return nullptr;
    constexpr char start[] = OPC_TAG_BAD_WEIGHTS "this library reads weights of format version 1, and the file has format version ";
    static thread_local char message[sizeof start + 16];
    __builtin_memset(message, 0, sizeof message);
    __builtin_memcpy(message, start, sizeof start);
    __builtin_memcpy(message + sizeof start - 1, version, size_max(length, 0));
    return message + 1;
  }
};

const char* read_weights(WeightFile& file, const char* path, const Weight* weights, int count) {
  WeightReader reader;
  const char* const error = reader.read(path, weights, count);
  file = reader;
  return error;
}

const void* find_weight(void* file, const char* name, i64 length) { return WeightReader::find(file, name, length); }

}
}  // namespace opc
