/*
 * ASSERT states an invariant of Weir's own code, never a fact about a caller's or a peer's input.
 * The tests and the sanitizer builds define WEIR_ASSERTIONS. Elsewhere it compiles to nothing.
 */
#ifndef WEIR_ENGINE_ASSERT_H
#define WEIR_ENGINE_ASSERT_H

#if !defined(WEIR_ASSERTIONS)
#define ASSERT(condition) ((void)sizeof(!(condition)))
#elif __STDC_HOSTED__
#undef NDEBUG
#include <assert.h>
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#endif

#endif
