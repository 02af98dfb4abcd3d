// The built-in thread pool, and how a nest of loops is shared out.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "api.h"
#include "sizes.h"

namespace opc {

// What the kernels of one call share.
struct Call {
  opc_executor executor;
  int (*poll)();
  const char* error = nullptr;
  i64 unpolled_work = 0;

  void fail(const char* message) { __atomic_store_n(&error, message, __ATOMIC_SEQ_CST); }
  bool has_failed() const { return __atomic_load_n(&error, __ATOMIC_RELAXED); }
};

namespace {

template <class T> T read(const T& shared) { return __atomic_load_n(&shared, __ATOMIC_SEQ_CST); }
template <class T> void write(T& shared, T value) { __atomic_store_n(&shared, value, __ATOMIC_SEQ_CST); }
template <class T> T increase(T& shared, T step) { return __atomic_fetch_add(&shared, step, __ATOMIC_SEQ_CST); }

inline i64 now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * i64(1000000000) + time.tv_nsec;
}

class Pool {
 public:
  // Each thread starts on its own share, which keeps data in its cache from call to call, then helps others.
  void run(i64 count, opc_task task, const void* context) {
    // A second caller does its own work rather than wait.
    if (__atomic_exchange_n(&busy_, true, __ATOMIC_ACQUIRE)) return task(context, 0, count);
    if (threads_ == 0) start();
    count_ = count, task_ = task, context_ = context;
    for (int thread = 0; thread < threads_; ++thread) shares_[thread].next = 0;
    write(open_, true);
    wake();
    work(0);
    write(open_, false);
    for (int spins = 0; read(working_) > 0; ++spins) pause(spins);
    write(busy_, false);
  }

  // Ends the threads, whose code is about to be unloaded. At exit another thread may still be in a call.
  void stop() {
    if (__atomic_exchange_n(&busy_, true, __ATOMIC_ACQUIRE)) return;
    write(stopping_, true);
    wake();
    for (int thread = 1; thread < threads_; ++thread) pthread_join(shares_[thread].thread, nullptr);
  }

  static i64 wanted_threads() {
    i64 count = 0;
    const char* digit = getenv("OPC_NUM_THREADS");
    for (; digit && *digit >= '0' && *digit <= '9' && count < max_threads; ++digit) count = 10 * count + *digit - '0';
    if (count > 0) return count;
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
  }

 private:
  static constexpr int max_threads = 256;
  // A share's chunks shrink, so that no thread waits long for another's last one.
  static constexpr int chunks_in_share = 7, share_units = 32;
  static constexpr int chunk_starts[] = {0, 12, 20, 25, 28, 30, 31, share_units};
  static constexpr i64 spin_nanoseconds = 200000;

  static void pause(int spins) {
    if (spins % 1024 == 1023) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }

  void start() {
    // A forked child has none of the threads, so it starts afresh.
    static Pool* pool;
    if (!pool) pool = this, pthread_atfork(nullptr, nullptr, [] { *pool = Pool(); });
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const i64 wanted = size_min(wanted_threads(), max_threads);
    for (threads_ = 1; threads_ < wanted; ++threads_) {
      if (pthread_create(&shares_[threads_].thread, nullptr, serve, this) != 0) break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  static void* serve(void* argument) {
    Pool& pool = *static_cast<Pool*>(argument);
    const int own = increase(pool.started_, 1) + 1;
    for (unsigned seen = 0;; pool.await(seen)) {
      seen = read(pool.generation_);
      if (read(pool.stopping_)) return nullptr;
      increase(pool.working_, 1);
      if (read(pool.open_)) pool.work(own);
      increase(pool.working_, -1);
    }
  }

  void wake() {
    increase(generation_, 1u);
    if (read(sleepers_) == 0) return;
    pthread_mutex_lock(&mutex_);
    pthread_cond_broadcast(&wake_);
    pthread_mutex_unlock(&mutex_);
  }

  // Spins first, because the next kernel usually follows sooner than a sleeper could wake.
  void await(unsigned seen) {
    const i64 deadline = now() + spin_nanoseconds;
    for (int spins = 0; spins % 64 != 63 || now() < deadline; ++spins) {
      if (read(generation_) != seen) return;
      pause(spins);
    }
    pthread_mutex_lock(&mutex_);
    increase(sleepers_, 1);
    while (read(generation_) == seen) pthread_cond_wait(&wake_, &mutex_);
    increase(sleepers_, -1);
    pthread_mutex_unlock(&mutex_);
  }

  void work(int own) {
    const i64 units = threads_ * share_units;
    const auto border = [&](i64 unit) { return count_ / units * unit + count_ % units * unit / units; };
    for (int offset = 0; offset < threads_; ++offset) {
      const int share = (own + offset) % threads_, first = share * share_units;
      for (int next; (next = increase(shares_[share].next, 1)) < chunks_in_share;) {
        const i64 begin = border(first + chunk_starts[next]), end = border(first + chunk_starts[next + 1]);
        if (begin < end) task_(context_, begin, end);
      }
    }
  }

  struct alignas(64) Share {
    int next = 0;
    pthread_t thread{};
  };

  Share shares_[max_threads];
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake_ = PTHREAD_COND_INITIALIZER;
  i64 count_ = 0;
  opc_task task_ = nullptr;
  const void* context_ = nullptr;
  unsigned generation_ = 0;
  int threads_ = 0, started_ = 0, working_ = 0, sleepers_ = 0;
  bool busy_ = false, open_ = false, stopping_ = false;
};

struct Loop {
  i64 extent, step;
};

// Less work than this, in instructions, is done sooner than another thread can join in.
constexpr i64 threaded_work = 20000;
// The caller is asked whether to go on after about this much work.
constexpr i64 polled_work = i64(1) << 30;

// Runs `task` on [0, count), in rounds if that takes long. The task adds `first` to its range.
__attribute__((noinline)) inline void share_out(Call* call, i64 work, i64 count, opc_task task, const void* context, i64& first) {
  // A round has a few steps for each core, or some would idle for much of it.
  const i64 round = work <= polled_work ? count : size_max(count / (work / polled_work), 4 * size_max(Pool::wanted_threads(), 1));
  for (first = 0; first < count && !call->has_failed(); first += round) {
    call->executor(size_min(round, count - first), task, context);
    if (call->poll && (call->unpolled_work += size_min(work, polled_work)) >= polled_work) {
      call->unpolled_work = 0;
      if (call->poll()) call->fail("the call was interrupted");
    }
  }
}

// Calls `body(begin, end)` on boxes that cover the nest. Their borders are multiples of each loop's step,
// so every element is computed by the same instructions however many threads there are.
template <int Depth, class Body> void parallel(Call* call, i64 work, const Loop (&loops)[Depth], const Body& body) {
  struct Nest {
    const Loop* loops;
    const Body& body;
    i64 steps[Depth], inner[Depth], first;
  } nest{loops, body, {}, {}, 0};
  i64 count = 1;
  for (int d = Depth - 1; d >= 0; --d) {
    nest.inner[d] = count;
    count *= nest.steps[d] = (loops[d].extent + loops[d].step - 1) / loops[d].step;
  }
  const opc_task task = [](const void* context, i64 next, i64 last) {
    const Nest& nest = *static_cast<const Nest*>(context);
    // No store can alias a local copy, so what it captured stays in registers.
    const Body local = nest.body;
    next += nest.first, last += nest.first;
    while (next < last) {
      i64 begin[Depth], end[Depth], taken = 0;
      for (int d = 0; d < Depth; ++d) {
        const i64 first = next / nest.inner[d] % nest.steps[d];
        i64 steps = taken ? nest.steps[d] : 1;
        if (!taken && next % nest.inner[d] == 0 && last - next >= nest.inner[d]) {
          steps = size_min((last - next) / nest.inner[d], nest.steps[d] - first);
          taken = steps * nest.inner[d];
        }
        begin[d] = first * nest.loops[d].step;
        end[d] = size_min((first + steps) * nest.loops[d].step, nest.loops[d].extent);
      }
      local(begin, end);
      next += taken;
    }
  };
  if (count > 1 && work >= threaded_work) share_out(call, work, count, task, &nest, nest.first);
  else task(&nest, 0, count);
}

}  // namespace
}  // namespace opc
