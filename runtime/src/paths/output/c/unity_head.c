#include "unity.h"

#define ASSERT(condition) TEST_ASSERT_MESSAGE((condition), #condition)
#define REQUIRE ASSERT
