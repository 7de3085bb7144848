"""Tell which build of the kernels this processor can run."""

cdef extern from "portable.h":
    bint cpu_runs_x86_64_v3()


def runs_x86_64_v3():
    return cpu_runs_x86_64_v3()
