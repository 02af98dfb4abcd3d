// The primitives that work on whole buffers.
#pragma once

#include "model.h"

namespace opc {
namespace {

// An unsigned integer that sorts as the number does. The zeros tie, and every NaN comes last.
template <class T> auto sort_key(T x) {
  using Key = typename Integers<sizeof(T)>::without_sign;
  constexpr Key sign = Key(1) << (8 * sizeof(T) - 1);
  Key bits;
  __builtin_memcpy(&bits, &x, sizeof x);
  if constexpr (same<T, f32> || same<T, f64>) {
    const Key magnitude = bits & ~sign;
    return x != x ? Key(-1) : bits & sign ? Key(sign - magnitude) : Key(sign + magnitude);
  } else {
    return T(-1) < T(0) ? Key(bits ^ sign) : bits;
  }
}

template <class T> struct Keyed {
  T key;
  i64 index;

  bool precedes(const Keyed& other) const { return key < other.key; }
};

// A stable merge sort between two buffers. It returns the one that holds the result.
template <class T> Keyed<T>* merge_sort(Keyed<T>* from, Keyed<T>* to, i64 length) {
  constexpr i64 short_run = 8;
  for (i64 k = 0; k < length; ++k) {
    const Keyed<T> item = from[k];
    i64 place = k;
    for (; place % short_run && item.precedes(from[place - 1]); --place) from[place] = from[place - 1];
    from[place] = item;
  }
  for (i64 run = short_run; run < length; run *= 2) {
    for (i64 start = 0; start < length; start += 2 * run) {
      const i64 middle = size_min(start + run, length), end = size_min(middle + run, length);
      i64 left = start, right = middle, next = start;
      while (left < middle && right < end) {
        const bool takes_right = from[right].precedes(from[left]);
        to[next++] = from[takes_right ? right : left];
        right += takes_right, left += !takes_right;
      }
      while (left < middle) to[next++] = from[left++];
      while (right < end) to[next++] = from[right++];
    }
    Keyed<T>* const merged = to;
    to = from, from = merged;
  }
  return from;
}

// Stable too, and quicker for long rows: a pass for each byte in which the keys differ.
template <class T> Keyed<T>* radix_sort(Keyed<T>* from, Keyed<T>* to, i64 length) {
  for (unsigned shift = 0; shift < 8 * sizeof(T); shift += 8) {
    i64 places[256] = {}, total = 0;
    for (i64 k = 0; k < length; ++k) ++places[u8(from[k].key >> shift)];
    if (places[u8(from[0].key >> shift)] == length) continue;
    for (i64& place : places) {
      const i64 count = place;
      place = total, total += count;
    }
    for (i64 k = 0; k < length; ++k) to[places[u8(from[k].key >> shift)]++] = from[k];
    Keyed<T>* const sorted = to;
    to = from, from = sorted;
  }
  return from;
}

template <class T, class Update> void order(Call* call, const T* x, i64* result, i64 rows, i64 length, Update) {
  using Key = decltype(sort_key(T()));
  const auto sort = length >= 16 * i64(1 + sizeof(Key)) ? radix_sort<Key> : merge_sort<Key>;
  parallel(call, checked_multiply(rows * length, 32), {{rows, 1}}, [=](const i64* begin, const i64* end) {
    Keyed<Key>* const items = reinterpret_cast<Keyed<Key>*>(allocate(2 * length * sizeof(Keyed<Key>)));
    if (!items) return call->fail(out_of_memory);
    for (i64 row = *begin; row < *end; ++row) {
      for (i64 k = 0; k < length; ++k) items[k] = {sort_key(x[row * length + k]), k};
      const Keyed<Key>* const sorted = sort(items, items + length, length);
      for (i64 k = 0; k < length; ++k) result[row * length + k] = sorted[k].index;
    }
    release(reinterpret_cast<char*>(items));
  });
}

// The two may be one buffer already.
inline void copy(void* result, const void* x, i64 bytes) {
  if (result != x && bytes) __builtin_memcpy(result, x, bytes);
}

// Unlike `copy`, it may stop half way once the call has failed.
template <class T> void copy_on_threads(Call* call, T* result, const T* x, i64 count) {
  if (result == x) return;
  parallel(call, count * sizeof(T) / 8, {{count, 1024}}, [=](const i64* begin, const i64* end) {
    copy(result + *begin, x + *begin, (*end - *begin) * sizeof(T));
  });
}

template <class T, class Update>
void overwrite(Call* call, const T* x, const T* part, T* result, i64 rows, i64 length, i64 start, i64 count, Update) {
  copy_on_threads(call, result, x, rows * length);
  for (i64 row = 0; row < rows; ++row) {
    T* const place = result + row * length + start;
    if (!call->may_overwrite(place, count * sizeof(T))) return;
    copy(place, part + row * count, count * sizeof(T));
  }
}

template <class T, class Update> void append(Call* call, const T* x, const T* part, T* result, i64 length, i64 count, Update) {
  copy_on_threads(call, result, x, length);
  copy(result + length, part, count * sizeof(T));
}

// Threads share the columns, so that each place gets its updates in order.
template <class T, class Update>
void scatter_rows(Call* call, const T* x, const i64* positions, const T* updates, T* result, i64 rows, i64 width,
                  i64 count, Update update) {
  copy_on_threads(call, result, x, rows * width);
  for (i64 k = 0; call->journal && k < count; ++k) {
    if (u64(positions[k]) < u64(rows) && !call->may_overwrite(result + positions[k] * width, width * sizeof(T))) return;
  }
  parallel(call, count * width, {{width, 256}}, [=](const i64* begin, const i64* end) {
    for (i64 k = 0, first = *begin, last = *end; k < count; ++k) {
      if (u64(positions[k]) >= u64(rows)) continue;
      T* const row = result + positions[k] * width;
      if (width == 1) *row = update(*row, updates[k]);
      else for (i64 column = first; column < last; ++column) row[column] = update(row[column], updates[k * width + column]);
    }
  });
}

}  // namespace
}  // namespace opc
