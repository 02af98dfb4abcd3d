"""The name of a model in C: the prefix of its functions, the stem of its files, and its CMake target."""

from __future__ import annotations

import re

from opc.runtime.cache import digest
from opc.targets import cxx

# A program has the folder on its include path, where NAME.h would hide the system's.
_HEADERS = r"""
    aio aliases alloca ar argp argz assert byteswap complex cpio cpuid crypt ctype cxxabi dirent dlfcn elf
    endian envz err errno error execinfo fcntl features fenv float fmtmsg fnmatch fpu_control fstab fts ftw
    gconv getopt glob grp gshadow iconv ieee754 ifaddrs inttypes iso646 langinfo lastlog libgen libintl
    limits link locale malloc math mcheck memory mm_malloc mntent monetary mqueue netdb nl_types nss obstack
    omp paths poll printf pty pwd re_comp regex regexp resolv sched search semaphore setjmp sgtty shadow
    signal spawn stab stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdio_ext
    stdlib stdnoreturn string strings syscall sysexits syslimits syslog tar termio termios tgmath thread_db
    threads time ttyent uchar ucontext ulimit unistd unwind utime utmp utmpx values varargs wait wchar
    wctype wordexp arm_\w+ \w*intrin
"""
# The C library has NAME_create, NAME_destroy or NAME_run.
_FUNCTIONS = r"""
    auth(des|des_pk|none|unix)? clnt(raw|tcp|udp|unix)? cnd epoll memfd mtx posix_\w+ pthread(_\w+)? sem
    svc(fd|raw|tcp|udp|unix|unixfd)? thrd timer timerfd tss xdr(mem|rec|stdio)?
"""
_LIBRARIES = "anl atomic c dl gcc gcc_s gomp m mvec opc rt system util"
_CMAKE_WORDS = """
    all all_build clean debug depend edit_cache general help install interface link_private link_public
    list_install_components optimized package package_source preinstall private public rebuild_cache run_tests
    test zero_check
"""
_TAKEN = re.compile("|".join(f"{_HEADERS} {_FUNCTIONS} {_LIBRARIES} {_CMAKE_WORDS}".split()), re.IGNORECASE)


def c_name(title: str) -> str:
    name = cxx.identifier(title)
    if not title.isascii():
        # Titles that differ only in the letters that C lacks must still give two libraries.
        name = f"{name}_{digest(title.encode(errors='replace'))[:8]}".lstrip("_")
    return name if name[:1].isalpha() and not _TAKEN.fullmatch(name) else f"model_{name}".rstrip("_")
