/* Stands before the C library's header. Machine code does not tell a struct's first member from the struct, so these
 * macros pass on the size of each array that a function is given by its name. One with a single element may be a
 * flexible member in the old style. */
#include_next <string.h>
#ifndef __SPANDREL_FIT
#line 1 "<spandrel>"
extern __SIZE_TYPE__ __spandrel_fit(__SIZE_TYPE__, __SIZE_TYPE__);
extern const char *__spandrel_fit_text(const char *, __SIZE_TYPE__);

#define __SPANDREL_ARRAY(p) __builtin_choose_expr(__builtin_types_compatible_p(__typeof__(p), __typeof__((void)0, (p))), "", (p))
#define __SPANDREL_IS_SIZED(p) !__builtin_types_compatible_p(__typeof__(__SPANDREL_ARRAY(p)), __typeof__(*__SPANDREL_ARRAY(p))[1])
#define __SPANDREL_ROOM(p) sizeof(__builtin_choose_expr(__SPANDREL_IS_SIZED(p), __SPANDREL_ARRAY(p), ""))
#define __SPANDREL_FIT(fit, p, x) __builtin_choose_expr(__SPANDREL_IS_SIZED(p), fit(x, __SPANDREL_ROOM(p)), (x))
#define __SPANDREL_FIT_BOTH(p, q, n) __SPANDREL_FIT(__spandrel_fit, p, __SPANDREL_FIT(__spandrel_fit, q, n))

#define memset(p, c, n) memset(p, c, __SPANDREL_FIT(__spandrel_fit, p, n))
#define memcpy(p, q, n) memcpy(p, q, __SPANDREL_FIT_BOTH(p, q, n))
#define memmove(p, q, n) memmove(p, q, __SPANDREL_FIT_BOTH(p, q, n))
#define memcmp(p, q, n) memcmp(p, q, __SPANDREL_FIT_BOTH(p, q, n))
#define strncpy(p, s, n) strncpy(p, s, __SPANDREL_FIT(__spandrel_fit, p, n))
#define strcpy(p, s) strcpy(p, __SPANDREL_FIT(__spandrel_fit_text, p, s))
#endif
