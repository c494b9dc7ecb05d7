#include "unity.h"

#define ASSERT(condition) TEST_ASSERT_MESSAGE((condition) || (path_end_call(), 0), #condition)
#define REQUIRE ASSERT
