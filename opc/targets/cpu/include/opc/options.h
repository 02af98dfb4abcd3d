// Options of the compiler. This comes before all other code.
#pragma once

// On x86, g++ by default leaves one vector's chain of instructions after another's, and the processor cannot
// look far enough ahead to overlap them.
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && defined(__OPTIMIZE__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
