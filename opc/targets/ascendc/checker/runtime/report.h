// The runner's answer: one JSON object a line. A fault ends the process.
#pragma once

#include <string>
#include <vector>

#include "checker/abi.h"

namespace checker {

#define CHECKER_PRINTF(at) __attribute__((format(printf, at, at + 1)))

std::string text(const char* format, ...) CHECKER_PRINTF(1);
std::string quoted(const std::string&);
std::string json_numbers(const std::vector<int64_t>&);
// "file:line", for naming a second place in a message.
std::string place(Site);

void open_report(const char* path);
void report(const std::string& object);
[[noreturn]] void finish();

// Faults and warnings name the call and the block that are running.
extern Call current_call;

[[noreturn]] void fault(const char* code, const std::string& message, const std::string& hint = "");
// Once for each line and code.
void warn(const char* code, const std::string& message);

// The stacks of later findings are traced through this library.
void* load_library(const char* path);

// Crashes become faults, and so does a spell of `seconds` of CPU time with no progress.
void watch(int seconds);
extern volatile uint64_t progress;
// A program's own host code may take as long as it likes.
extern volatile bool is_timed;

}  // namespace checker
