# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
# cython: cdivision=True, auto_pickle=False
"""The compiled loops. Each `def` is documented by its NumPy twin, in the .py beside its .pxi.

A `def` checks types and strides, allocates, and releases the GIL; the `cdef` that it calls does the
work on bare pointers. Lengths and row numbers are trusted. Ctrl-C takes effect between calls.
"""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, fabs, hypot, log, pow, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memmove, memset

import re

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !defined(__clang__)
    #define CLONED \
        __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), flatten)) long
    #else
    #define CLONED long
    #endif
    #ifdef __GNUC__
    typedef double lanes __attribute__((vector_size(32), aligned(8), may_alias));
    #define prefetch(address) __builtin_prefetch(address, 0, 2)
    #else
    typedef double lanes;
    #define prefetch(address)
    #endif
    """
    # A function with this return type is compiled for AVX-512, for AVX2 and for any x86-64, and
    # the loader picks one. Without contraction, all three give the same bits.
    ctypedef long cloned "CLONED"
    # Four numbers at once. A compiler may not split a sum by itself, and rows are often too short
    # for the set-up of the vector loops that it writes.
    ctypedef double lanes
    const Py_ssize_t LANES "((Py_ssize_t)(sizeof(lanes) / sizeof(double)))"
    const uint32_t SVMOPT_CHECKSUM
    void prefetch(const void* address) nogil

#: Of the sources of this build. See `svmopt._core`.
CHECKSUM = SVMOPT_CHECKSUM

ctypedef Py_ssize_t intp

ctypedef fused real:
    float
    double


cdef void* routine(library, str name, str arguments) except NULL:
    """Return a pointer to a BLAS or LAPACK routine of SciPy, after checking its signature.

    The routine is looked up at import, so that the build does not need SciPy.
    """
    capsule = library.__pyx_capi__[name]
    signature = PyCapsule_GetName(capsule).decode()
    if "".join(re.findall(r"(\w) \*", signature)) != arguments:
        raise ImportError(f"SciPy's {name} has the unexpected signature {signature}")
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


ctypedef void (*potrf)(char*, int*, double*, int*, int*) noexcept nogil
ctypedef void (*syrk)(
    char*, char*, int*, int*, double*, double*, int*, double*, double*, int*
) noexcept nogil

# Each argument by the last letter of its type: char, int, or SciPy's d for double.
cdef potrf dpotrf = <potrf>routine(cython_lapack, "dpotrf", "rtdtt")
cdef syrk dsyrk = <syrk>routine(cython_blas, "dsyrk", "rrttddtddt")


cdef inline int64_t bits_of(double x) noexcept nogil:
    """Return the 64 bits of x as an integer."""
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(int64_t bits) noexcept nogil:
    """Return the double that has these 64 bits."""
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline double dot(const double* x, const double* z, intp n) noexcept nogil:
    """Return the dot product of two vectors of length n."""
    cdef double total = 0
    cdef lanes sums
    cdef intp j
    memset(&sums, 0, sizeof(lanes))
    for j in range(n // LANES):
        sums += (<const lanes*>x)[j] * (<const lanes*>z)[j]
    for j in range(n % LANES):
        total += x[n - 1 - j] * z[n - 1 - j]
    for j in range(LANES):
        total += (<double*>&sums)[j]
    return total


cdef inline void axpy(double factor, const double* x, double* z, intp n) noexcept nogil:
    """Add ``factor * x`` to z, for vectors of length n."""
    cdef intp j
    for j in range(n // LANES):
        (<lanes*>z)[j] += factor * (<const lanes*>x)[j]
    for j in range(n % LANES):
        z[n - 1 - j] += factor * x[n - 1 - j]


include "loss.pxi"
include "rows.pxi"
include "factors.pxi"
include "newton.pxi"
include "ascent.pxi"
include "smo.pxi"
include "blocks.pxi"
include "pivots.pxi"
include "tiles.pxi"
include "strips.pxi"
include "decomposition.pxi"
