/*
 * For passing on a call without knowing its types. On 64-bit Linux every argument of MPI's takes
 * one register or stack slot.
 */
#ifndef WEIR_PLUGIN_ARITY_H
#define WEIR_PLUGIN_ARITY_H

#include <stdint.h>

/* clang-format off */
#define EACH_0(F, none) none
#define EACH_1(F, none) F(a)
#define EACH_2(F, none) F(a), F(b)
#define EACH_3(F, none) EACH_2(F, none), F(c)
#define EACH_4(F, none) EACH_3(F, none), F(d)
#define EACH_5(F, none) EACH_4(F, none), F(e)
#define EACH_6(F, none) EACH_5(F, none), F(f)
#define EACH_7(F, none) EACH_6(F, none), F(g)
#define EACH_8(F, none) EACH_7(F, none), F(h)
#define EACH_9(F, none) EACH_8(F, none), F(i)
#define EACH_10(F, none) EACH_9(F, none), F(j)
#define EACH_11(F, none) EACH_10(F, none), F(k)
#define EACH_12(F, none) EACH_11(F, none), F(l)
#define EACH_13(F, none) EACH_12(F, none), F(m)
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
#define AS_WORD(name) uintptr_t name
#define AS_NAME(name) name
#define PARAMETERS(count) (EACH_##count(AS_WORD, void))
#define PASS_ON(function, count) ((uintptr_t(*) PARAMETERS(count))(function))(EACH_##count(AS_NAME, ))
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
