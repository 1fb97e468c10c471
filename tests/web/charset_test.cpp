#include "web/charset.h"

#include "support/support.h"

namespace triax {
namespace {

TEST(Charset, Latin1) { EXPECT_EQ(to_utf8("caf\xe9 noir", "latin1", true), "café noir"); }

}  // namespace
}  // namespace triax
