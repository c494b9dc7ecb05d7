/* As much of Unity's interface as the tests use. As there, a test that fails or is ignored ends by a long jump. */

#include <setjmp.h>
#include <stdio.h>

void setUp(void);
void tearDown(void);

static jmp_buf unity_end;
static int unity_tests, unity_failures, unity_ignored;

#define UNITY_BEGIN() ((void)0)
#define UNITY_END() (printf("%d Tests %d Failures %d Ignored\n", unity_tests, unity_failures, unity_ignored), unity_failures)
#define TEST_ASSERT_MESSAGE(holds, text) do { if (!(holds)) puts(text), unity_failures++, longjmp(unity_end, 1); } while (0)
#define TEST_IGNORE_MESSAGE(text) do { puts(text), unity_ignored++, longjmp(unity_end, 1); } while (0)
#define RUN_TEST(test) do { unity_tests++; if (!setjmp(unity_end)) setUp(), test(); tearDown(); } while (0)
