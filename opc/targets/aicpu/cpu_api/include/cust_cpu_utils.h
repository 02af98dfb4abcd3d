// A custom kernel's log. Errors go to standard error, and the rest to standard output.
#pragma once

#include <stdio.h>

#define OPC_KERNEL_LOG(stream, ctx, ...) ((void)(ctx), fprintf(stream, __VA_ARGS__), (void)fputc('\n', stream))
#define CUST_KERNEL_LOG_ERROR(ctx, ...) OPC_KERNEL_LOG(stderr, ctx, __VA_ARGS__)
#define CUST_KERNEL_LOG_WARNING(ctx, ...) OPC_KERNEL_LOG(stdout, ctx, __VA_ARGS__)
#define CUST_KERNEL_LOG_INFO(ctx, ...) OPC_KERNEL_LOG(stdout, ctx, __VA_ARGS__)
#define CUST_KERNEL_LOG_DEBUG(ctx, ...) OPC_KERNEL_LOG(stdout, ctx, __VA_ARGS__)
