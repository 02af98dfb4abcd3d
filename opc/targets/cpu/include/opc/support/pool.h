// The threads that run a nest: the built-in pool, or those of OpenMP.
#pragma once

#include <pthread.h>
#include <signal.h>

#include "../model.h"
#include "nests.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {

template <class T> T read(const T& shared) { return __atomic_load_n(&shared, __ATOMIC_SEQ_CST); }
template <class T> void write(T& shared, T value) { __atomic_store_n(&shared, value, __ATOMIC_SEQ_CST); }
template <class T> T increase(T& shared, T step) { return __atomic_fetch_add(&shared, step, __ATOMIC_SEQ_CST); }

// Each thread starts on its own share, which keeps data in its cache from call to call, then helps others.
class Shares {
 public:
  void deal(int threads, i64 count, opc_task task, const void* context) {
    threads_ = threads, count_ = count, task_ = task, context_ = context;
    for (int thread = 0; thread < threads; ++thread) shares_[thread].next = 0;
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

 private:
  // A share's chunks shrink, so that no thread waits long for another's last one.
  static constexpr int chunks_in_share = 7, share_units = 32;
  static constexpr int chunk_starts[] = {0, 12, 20, 25, 28, 30, 31, share_units};

  struct alignas(64) Share {
    int next;
  };

  Share shares_[max_threads];
  int threads_;
  i64 count_;
  opc_task task_;
  const void* context_;
};

class Pool {
 public:
  void run(i64 count, opc_task task, const void* context) {
    // A second caller does its own work rather than wait.
    if (__atomic_exchange_n(&busy_, true, __ATOMIC_ACQUIRE)) return task(context, 0, count);
    if (threads_ == 0) start();
    shares_.deal(threads_, count, task, context);
    write(open_, true);
    wake();
    shares_.work(0);
    write(open_, false);
    for (int spins = 0; read(working_) > 0; ++spins) pause(spins);
    write(busy_, false);
  }

  // Ends the threads, whose code is about to be unloaded. At exit another thread may still be in a call.
  void stop() {
    if (__atomic_exchange_n(&busy_, true, __ATOMIC_ACQUIRE)) return;
    write(stopping_, true);
    wake();
    for (int thread = 1; thread < threads_; ++thread) pthread_join(handles_[thread], nullptr);
  }

 private:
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
      if (pthread_create(&handles_[threads_], nullptr, serve, this) != 0) break;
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
      if (read(pool.open_)) pool.shares_.work(own);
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

  Shares shares_{};
  pthread_t handles_[max_threads]{};
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake_ = PTHREAD_COND_INITIALIZER;
  unsigned generation_ = 0;
  int threads_ = 0, started_ = 0, working_ = 0, sleepers_ = 0;
  bool busy_ = false, open_ = false, stopping_ = false;
};

Pool pool;

__attribute__((destructor)) void unload() { pool.stop(); }

void run_in_pool(i64 count, opc_task task, const void* context) { pool.run(count, task, context); }

OpenMp openmp;
bool is_forked;

opc_executor openmp_executor(const OpenMp& functions) {
  // In a forked child, OpenMP would wait for threads that are gone.
  if (!openmp.parallel) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  openmp = functions;
  return [](i64 count, opc_task task, const void* context) {
    if (is_forked) return pool.run(count, task, context);
    const int threads = size_min(openmp.max_threads(), max_threads);
    Shares shares;
    shares.deal(threads, count, task, context);
    openmp.parallel([](void* dealt) { static_cast<Shares*>(dealt)->work(openmp.thread_number()); }, &shares, threads, 0);
  };
}

}
}  // namespace opc
