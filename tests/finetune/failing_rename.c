// For LD_PRELOAD. The rename that KILL_AT_RENAME counts to kills the process, and that of FAIL_AT_RENAME
// finds the disk full. With NO_LINKS the file system has none, and no nameless files.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int is_at(const char* variable, long count) {
  const char* const value = getenv(variable);
  return value != NULL && strtol(value, NULL, 10) == count;
}

static int failure(int error) {
  errno = error;
  return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
__attribute__((visibility("default"))) int rename(const char* from, const char* to) {
  static long count = 0;
  if (is_at("KILL_AT_RENAME", ++count)) raise(SIGKILL);
  return is_at("FAIL_AT_RENAME", count) ? failure(ENOSPC) : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

__attribute__((visibility("default"))) int symlink(const char* target, const char* link) {
  return getenv("NO_LINKS") != NULL ? failure(EPERM) : symlinkat(target, AT_FDCWD, link);
}

__attribute__((visibility("default"))) int open(const char* path, int flags, ...) {
  const int is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_nameless && getenv("NO_LINKS") != NULL) return failure(EOPNOTSUPP);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = is_nameless || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
