// SHA-256 (FIPS 180-4), of which a weight's name is the start.
#pragma once

#include "../vector.h"

namespace opc {
namespace {

class Sha256 {
 public:
  void update(const char* data, i64 length) {
    while (length > 0) {
      const i64 used = total_ % 64, count = length < 64 - used ? length : 64 - used;
      __builtin_memcpy(block_ + used, data, count);
      data += count, length -= count, total_ += count;
      if (total_ % 64 == 0) compress();
    }
  }

  // Ends the message, and tells whether the digest starts with these hexadecimal digits.
  bool finishes_as(const char* digits) {
    const u64 bits = __builtin_bswap64(8 * total_);
    update("\x80", 1);
    while (total_ % 64 != 56) update("", 1);
    update(reinterpret_cast<const char*>(&bits), 8);
    for (int k = 0; digits[k]; ++k) {
      if (digits[k] != "0123456789abcdef"[state_[k / 8] >> (28 - 4 * (k % 8)) & 15]) return false;
    }
    return true;
  }

 private:
  static u32 rotated(u32 x, int count) { return x >> count | x << (32 - count); }

  __attribute__((noinline)) void compress() {
    // The first 32 bits of the fractions of the cube roots of the first 64 primes.
    static constexpr u32 constants[] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
    };
    u32 w[64];
    __builtin_memcpy(w, block_, 64);
    for (int t = 0; t < 16; ++t) w[t] = __builtin_bswap32(w[t]);
    u32 a = state_[0], b = state_[1], c = state_[2], d = state_[3], e = state_[4], f = state_[5], g = state_[6], h = state_[7];
    _Pragma("GCC unroll 8") for (int t = 0; t < 64; ++t) {
      if (t >= 16) {
        const u32 x = w[t - 15], y = w[t - 2];
        w[t] = w[t - 16] + w[t - 7] + (rotated(x, 7) ^ rotated(x, 18) ^ x >> 3) + (rotated(y, 17) ^ rotated(y, 19) ^ y >> 10);
      }
      const u32 first = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) + constants[t] + w[t];
      const u32 second = (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const u32 added[] = {a, b, c, d, e, f, g, h};
    for (int k = 0; k < 8; ++k) state_[k] += added[k];
  }

  // The same of the square roots of the first 8 primes.
  u32 state_[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  char block_[64];
  i64 total_ = 0;
};

}  // namespace
}  // namespace opc
