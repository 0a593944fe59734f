#include "core/graph/dim_values.h"
#include "tests/support/support.h"

#include <random>

namespace kiln::core {
namespace {

class Dims : public testing::Test {
protected:
    DimPool pool;
    Dim batch = pool.addSymbol("batch", {1, 32}, 4);
    Dim length = pool.addSymbol("length", kAnyLength, 1);
};

TEST_F(Dims, EqualPolynomialsAreOneDim) {
    EXPECT_EQ((batch + length) * (batch - length), batch * batch - length * length);
    EXPECT_EQ(batch * 3 - batch - batch * 2, Dim(0));
    EXPECT_EQ(toText(batch * length * 2 - 3), "2*batch*length - 3");
}

TEST_F(Dims, TheWildcardOfAReshapeCancels) {
    EXPECT_EQ(floorDiv(batch * length * 768, batch * length * 64), Dim(12));
    EXPECT_EQ(floorDiv((length + 1) * batch * 6, length * 2 + 2), batch * 3);
}

TEST_F(Dims, StridedWindowsAgreeHoweverTheyAreSpelled) {
    EXPECT_EQ(floorDiv(length - 1, 2) + 1, ceilDiv(length, 2));
    EXPECT_EQ(ceilDiv(ceilDiv(length, 2), 2), ceilDiv(length, 4));
    EXPECT_TRUE(isMultipleOf(length * 16 + 8, 8));
    EXPECT_FALSE(isMultipleOf(length * 4, 8));
}

TEST_F(Dims, RangesDecideWhatTheyCan) {
    EXPECT_EQ(minOf(length, INT64_MAX), length);
    EXPECT_EQ(maxOf(batch, 1), batch);
    EXPECT_EQ(isEqual(batch, -1), Dim(0));
    EXPECT_EQ(minOf(minOf(length, batch), batch), minOf(batch, length));
    EXPECT_FALSE(isLess(batch, 32).isConstant());
}

TEST_F(Dims, OneThatSharesItsPartsPrintsShort) {
    Dim nested = length;
    for (int layer = 0; layer < 60; ++layer) {
        nested = maxOf(floorDiv(nested, batch), nested - batch);
    }
    EXPECT_LT(toText(nested).size(), 1000);
}

TEST_F(Dims, AValueOutsideTheRangeIsRefused) {
    EXPECT_TRUE(test::failsWith("'batch' is 33", [&] { DimValues().set(*asSymbol(batch), 33); }));
}

TEST(DimPool, SimplifyingNeverChangesAValueOrLeavesItsRange) {
    std::mt19937 random(1);
    auto const between = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random); };
    for (int round = 0; round < 1500; ++round) {
        DimPool pool;
        DimValues values;
        std::vector<std::pair<Dim, int64_t>> known;
        for (int symbol = 0; symbol < 3; ++symbol) {
            int64_t const value = between(-3, 9);
            known.emplace_back(
                pool.addSymbol("", {value - between(0, 5), symbol == 0 ? INT64_MAX : value + between(0, 5)}, 0), value);
            values.set(*asSymbol(known.back().first), value);
            int64_t const constant = between(-4, 8);
            known.emplace_back(constant, constant);
        }
        for (int step = 0; step < 12; ++step) {
            auto const op = static_cast<DimOp>(between(0, static_cast<int>(DimOp::kBroadcast)));
            auto const [left, leftValue] = known[random() % known.size()];
            auto const [right, rightValue] = known[random() % known.size()];
            bool const mismatches = leftValue != rightValue && leftValue != 1 && rightValue != 1;
            if ((op == DimOp::kBroadcast && mismatches) || (op == DimOp::kFloorDivide && rightValue == 0)) {
                continue;
            }
            auto const [dim, value] =
                known.emplace_back(pool.apply(op, left, right), applyToConstants(op, leftValue, rightValue));
            ASSERT_EQ(values(dim), value)
                << text("op ", static_cast<int>(op), " of ", left, " and ", right, " gave ", dim);
            ASSERT_TRUE(rangeOf(dim).min <= value && value <= rangeOf(dim).max) << toText(dim);
        }
    }
}

} // namespace
} // namespace kiln::core
