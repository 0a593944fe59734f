#include "tests/core/fixtures.h"

#include <kiln/sdk/cancellation.h>

#include <thread>

namespace kiln::test {
namespace {

/// Stops the work when it has been asked so many times.
class Countdown final : public Cancellation {
public:
    explicit Countdown(int questions) : mLeft(questions) {}

private:
    bool shouldStop() noexcept override { return mLeft-- == 0; }

    int mLeft;
};

class Cancelling : public testing::Test {
protected:
    Cancelling() { addClassifier(graph); }

    std::string build() { return sharedHost().build(graph.raw(), batchesUpTo(4, {{"effort", "1"}})); }

    /// Cancels `work` at each of its questions in turn, and gives their number.
    template <typename Work>
    int cancelEverywhere(Work const& work) {
        for (int questions = 0;; ++questions) {
            Countdown const countdown(questions);
            try {
                work();
                return questions;
            } catch (Error const& error) {
                EXPECT_EQ(occurrences(error.what(), "cancelled"), 1U) << error.what();
            }
        }
    }

    TestGraph graph;
};

TEST_F(Cancelling, ABuildStopsAnywhereAndCanBeRepeated) {
    std::string plan;
    EXPECT_GT(cancelEverywhere([&] { plan = build(); }), 10);
    EXPECT_EQ(sharedHost().load(plan)->bindingCount(), 2U);
}

TEST_F(Cancelling, ARunStopsAnywhereAndLeavesItsContextUsable) {
    Owned<VEngine> const engine = sharedHost().load(build());
    std::vector<float> x{1, -2, 3, -4, 5, -6, 7, -8};
    auto const classify = [&](VContext& context) {
        std::vector<float> y(5);
        Checked checked;
        checked(context.setInputShape(0, Ints{1, 8}, checked));
        checked(context.setAddress(0, x.data(), checked));
        checked(context.setAddress(1, y.data(), checked));
        checked(context.enqueue(nullptr, checked));
        return y;
    };
    Owned<VContext> const context = contextOf(*engine);
    std::vector<float> found;
    EXPECT_GT(cancelEverywhere([&] { found = classify(*context); }), 0);
    EXPECT_EQ(found, classify(*contextOf(*engine)));
}

TEST_F(Cancelling, AnOuterWatchCountsButNotThatOfAnotherThread) {
    Countdown const outer(0);
    Countdown const inner(INT32_MAX);
    EXPECT_TRUE(failsWith("cancelled", [&] { build(); }));
    std::thread([&] { EXPECT_FALSE(build().empty()); }).join();
}

} // namespace
} // namespace kiln::test
