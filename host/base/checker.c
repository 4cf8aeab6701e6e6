#include "host/base/checker.h"

#include <stdint.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_GET_VBITS(address, bits, length) ((void)(address), (void)(bits), 0)
#define VALGRIND_CHECK_MEM_IS_ADDRESSABLE(address, length) ((void)(address), (void)(length), 0)
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE VALGRIND_CHECK_MEM_IS_ADDRESSABLE
#define VALGRIND_MAKE_MEM_DEFINED VALGRIND_CHECK_MEM_IS_ADDRESSABLE
#define VALGRIND_DISABLE_ERROR_REPORTING (void)0
#define VALGRIND_ENABLE_ERROR_REPORTING (void)1
#endif

/* NULL unless the application has brought the sanitizer's runtime. */
#define FROM_SANITIZER(symbol) __asm__(symbol) __attribute__((weak, visibility("default")))
char *asan_first_poisoned(const void *address, size_t length)
    FROM_SANITIZER("__asan_region_is_poisoned");
void asan_store(uintptr_t address, size_t length) FROM_SANITIZER("__asan_storeN");

bool checker_is_present;

/* A Weir that is itself instrumented needs no help, and so its tests take the usual paths. */
__attribute__((constructor)) static void detect(void)
{
    char byte = 0, bits;
    checker_is_present = VALGRIND_GET_VBITS(&byte, &bits, 1) == 1;
#ifndef __SANITIZE_ADDRESS__
    checker_is_present |= asan_first_poisoned && asan_store;
#endif
}

void checker_check_write(const void *address, size_t length)
{
    (void)VALGRIND_CHECK_MEM_IS_ADDRESSABLE(address, length);
    /* The sanitizer names the kind of fault by an access's first byte. */
    const char *first = asan_first_poisoned ? asan_first_poisoned(address, length) : NULL;
    if (first)
        asan_store((uintptr_t)first, length - (size_t)(first - (const char *)address));
}

void checker_define(const void *address, size_t length)
{
    (void)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(address, length);
}

void checker_define_all(const void *address, size_t length)
{
    (void)VALGRIND_MAKE_MEM_DEFINED(address, length);
}

void checker_set_muted(bool muted)
{
    if (muted)
        VALGRIND_DISABLE_ERROR_REPORTING;
    else
        VALGRIND_ENABLE_ERROR_REPORTING;
}
