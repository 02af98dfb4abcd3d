// The host's log. Errors and warnings are shown, as the toolkit's default level has it.
#pragma once

#include <cstdio>

#define ASC_CPU_LOG_ERROR(format, ...) std::fprintf(stderr, format "\n", ##__VA_ARGS__)
#define ASC_CPU_LOG_WARNING(format, ...) std::fprintf(stderr, format "\n", ##__VA_ARGS__)
#define ASC_CPU_LOG_INFO(format, ...) void()
#define ASC_CPU_LOG_DEBUG(format, ...) void()
