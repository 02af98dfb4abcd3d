#include "report.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <set>

namespace checker {

Call current_call{nullptr, Site()};
int64_t current_block = -1;
int32_t current_unit = 2;
volatile bool is_timed = true;
volatile uint64_t progress = 0;

namespace {

int report_file = -1;
int patience = 0;
const char* library = nullptr;

std::string formatted(const char* format, va_list values) {
  char buffer[2048];
  vsnprintf(buffer, sizeof(buffer), format, values);
  return buffer;
}

// The calls on the stack, as offsets in the library loaded last. It allocates nothing, for a signal handler.
void write_stack() {
  void* frames[48];
  const char* separator = "";
  for (int i = 0, count = backtrace(frames, 48); i < count; ++i) {
    Dl_info found;
    if (!dladdr(frames[i], &found) || !library || strcmp(found.dli_fname, library)) continue;
    dprintf(report_file, "%s%ld", separator, long((char*)frames[i] - (char*)found.dli_fbase));
    separator = ",";
  }
}

void write_finding(const char* severity, const char* code, const std::string& message,
                   const std::string& hint) {
  Site site = current_call.site;
  std::string head = "{\"kind\":\"finding\",\"severity\":" + quoted(severity) + ",\"code\":" + quoted(code) +
                     ",\"message\":" + quoted(message) + ",\"hint\":" + quoted(hint) +
                     ",\"call\":" + quoted(current_call.name ?: "") + ",\"file\":" + quoted(site.file ?: "");
  dprintf(report_file, "%s,\"line\":%d,\"block\":%ld,\"unit\":%d,\"stack\":[", head.c_str(), site.line,
          long(current_block), current_unit);
  write_stack();
  report("]}");
}

void on_signal(int number) {
  static uint64_t last_progress = -1;
  static int idle_seconds = 0;
  if (number == SIGPROF) {
    idle_seconds = is_timed && progress == last_progress ? idle_seconds + 1 : 1;
    last_progress = progress;
    if (!is_timed || idle_seconds < patience) return;
  }
  // The heap may be locked or broken, so the default action ends the process if the report gets stuck.
  alarm(5);
  dprintf(report_file, "\n{\"kind\":\"signal\",\"number\":%d,\"block\":%ld,\"unit\":%d,\"stack\":[", number,
          long(current_block), current_unit);
  write_stack();
  dprintf(report_file, "]}\n");
  _exit(0);
}

}  // namespace

std::string text(const char* format, ...) {
  va_list values;
  va_start(values, format);
  std::string result = formatted(format, values);
  va_end(values);
  return result;
}

std::string quoted(const std::string& plain) {
  std::string result = "\"";
  for (unsigned char c : plain)
    result += c < ' ' || c == '"' || c == '\\' ? text("\\u%04x", c) : std::string(1, c);
  return result + '"';
}

std::string json_numbers(const std::vector<int64_t>& numbers) {
  std::string list;
  for (int64_t number : numbers) list += text("%s%ld", list.empty() ? "" : ",", number);
  return "[" + list + "]";
}

std::string place(Site site) {
  if (!site.file) return "an earlier line";
  const char* name = strrchr(site.file, '/');
  return text("%s:%d", name ? name + 1 : site.file, site.line);
}

void open_report(const char* path) {
  report_file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  setvbuf(stdout, nullptr, _IONBF, 0);
}

void report(const std::string& object) { dprintf(report_file, "%s\n", object.c_str()); }

void finish() {
  report("{\"kind\":\"done\"}");
  _exit(0);
}

void fault(const char* code, const std::string& message, const std::string& hint) {
  signal(SIGPROF, SIG_IGN);
  write_finding("error", code, message, hint);
  _exit(0);
}

void warn(const char* code, const std::string& message) {
  static std::set<std::tuple<const char*, int, const char*>> given;
  if (given.emplace(current_call.site.file, current_call.site.line, code).second)
    write_finding("warning", code, message, "");
}

void stop(Call call, const char* code, const char* format, ...) {
  va_list values;
  va_start(values, format);
  current_call = call;
  fault(code, formatted(format, values));
}

void print(const char* format, ...) {
  va_list values;
  va_start(values, format);
  vprintf(format, values);
  va_end(values);
}

void* load_library(const char* path) {
  library = path;
  report("{\"kind\":\"library\",\"path\":" + quoted(path) + "}");
  void* handle = dlopen(path, RTLD_NOW);
  if (!handle) fault("load", dlerror());
  return handle;
}

void watch(int seconds) {
  void* frame;
  backtrace(&frame, 1);  // The first call loads the unwinder.
  static char stack[1 << 18];
  stack_t alternate{};
  alternate.ss_sp = stack;
  alternate.ss_size = sizeof(stack);
  sigaltstack(&alternate, nullptr);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK | SA_RESTART;
  for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF})
    sigaction(number, &action, nullptr);
  patience = seconds;
  itimerval each_second{{1, 0}, {1, 0}};
  setitimer(ITIMER_PROF, &each_second, nullptr);
}

}  // namespace checker
