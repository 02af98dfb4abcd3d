/* The types that every compiled model shares. Version 2 of the C interface only adds to version 1. */
#ifndef OPC_API_1
#define OPC_API_1

#include <stdint.h>

/* A dense row-major tensor. `shape` points to `rank` sizes. bool is one byte; f16 and bf16 are their bits. */
typedef struct {
  void* data;
  int64_t rank;
  int64_t* shape;
} opc_tensor;

/* Returns the weight of that name and length, which must outlive the model, or NULL. */
typedef const void* (*opc_weight_finder)(void* context, const char* name, int64_t bytes);

/* Calls `task` on disjoint ranges that cover [0, count), on any threads, and returns when all are done. */
typedef void (*opc_task)(const void* context, int64_t begin, int64_t end);
typedef void (*opc_executor)(int64_t count, opc_task task, const void* context);

#endif

#ifndef OPC_API_2
#define OPC_API_2

/* What kind of failure a message tells of. */
typedef enum {
  OPC_OK = 0,
  OPC_BAD_ARGUMENT = 1, /* A tensor's rank, sizes or data pointer do not suit the model. */
  OPC_BAD_WEIGHTS = 2,
  OPC_BAD_INDEX = 3,
  OPC_BAD_SIZE = 4, /* A size that depends on data, or on the branch taken, does not suit an op. */
  OPC_ASSERTION_FAILED = 5,
  OPC_OUT_OF_MEMORY = 6,
  OPC_INTERRUPTED = 7
} opc_status;

#endif
