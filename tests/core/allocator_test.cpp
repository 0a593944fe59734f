// The program's allocator fails at each of its calls in turn.
#include "tests/core/fixtures.h"
#include "tests/rewrites/net.h"

#include <kiln/ops/control.h>

#include <atomic>

namespace {

/// The blocks of the whole process, plugins included, that came from `new`.
std::atomic<int64_t> heapBlocks = 0;

} // namespace

// The other forms of new and delete call these.
void* operator new(size_t bytes, std::align_val_t alignment) {
    void* block = nullptr;
    if (posix_memalign(&block, std::max(static_cast<size_t>(alignment), sizeof block), bytes) != 0) {
        throw std::bad_alloc();
    }
    ++heapBlocks;
    return block;
}
void* operator new(size_t bytes) { return operator new(bytes, std::align_val_t{alignof(std::max_align_t)}); }
void operator delete(void* block) noexcept {
    heapBlocks -= block != nullptr ? 1 : 0;
    std::free(block);
}
void operator delete(void* block, size_t /*bytes*/) noexcept { operator delete(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { operator delete(block); }

namespace kiln::test {
namespace {

/// Takes memory for timings, packed weights, the arena, a loop's state and a tensor that grows.
class FailingAllocator : public testing::Test {
protected:
    FailingAllocator() {
        Wire const x = net.in({2, 3, 4, 4}).conv(4, 3).relu().reshape({2, 64}).linear(5);
        Graph const body = net.subgraph();
        body.input("iteration", Type::kInt64, {});
        body.output(body.scalar(1, Type::kBool), "again");
        body.output(ops::softmax(body, body.input("x", x.type(), x.shape()), 1), "y");
        Wire const looped =
            net.node(ops::Loop{&body.raw(), 1}, {net.number(2, Type::kInt64), net.number(1, Type::kBool), x});
        Dim const count =
            net.readElements((x.reduce(ops::Reduction::kSum, {0, 1}).apply(Opcode::kAbs) + 2).cast(Type::kInt64))[0];
        net.out(looped + net.positions(count).cast(Type::kFloat32).reduce(ops::Reduction::kSum, {0}));
        inputs = randomInputs(net);
        expected = runReference(net, inputs).at("y0");
    }

    /// Empty when it gives the right result, else the error.
    std::string buildAndRun(CountingMemory& memory) {
        BuildOptions const options{.settings = {{"backend", "cpu"}, {"effort", "1"}, {"threads", "1"}},
                                   .memory = &memory};
        try {
            Owned<VContext> const context =
                contextOf(*sharedHost().load(sharedHost().build(net.raw(), options), options.settings, &memory));
            HostTensor y = randomTensor(expected.type, expected.shape, 0);
            Checked checked;
            checked(context->setAddress(0, inputs.at("x0").bytes.data(), checked));
            checked(context->setAddress(1, y.bytes.data(), checked));
            checked(context->enqueue(nullptr, checked));
            return difference(y, expected, toleranceOf(y.type));
        } catch (Error const& error) {
            return error.what();
        }
    }

    /// Gives the number of calls at which the failure came out as an error.
    int failEachCall(bool recovers) {
        // What is made on first use stays.
        CountingMemory unlimited;
        EXPECT_EQ(buildAndRun(unlimited), "");
        EXPECT_GT(unlimited.requests, 10);
        int errors = 0;
        for (int call = 1; call <= unlimited.requests; ++call) {
            CountingMemory memory;
            memory.failsAt = call;
            memory.recoversAt = recovers ? call + 1 : INT32_MAX;
            int64_t const blocksBefore = heapBlocks;
            if (std::string const problem = buildAndRun(memory); !problem.empty()) {
                EXPECT_NE(problem.find("the allocator is spent"), std::string::npos) << call << ": " << problem;
                ++errors;
            } else {
                // A candidate that cannot be timed is dropped, and which one wins decides the later requests.
                EXPECT_TRUE(recovers || memory.requests < call) << call;
            }
            EXPECT_EQ(heapBlocks - blocksBefore, 0) << call;
            EXPECT_EQ(memory.live, 0) << call;
        }
        return errors;
    }

    Net net;
    Tensors inputs;
    HostTensor expected;
};

TEST_F(FailingAllocator, ThatStaysSpentGivesAnErrorAndNoLeak) { EXPECT_GT(failEachCall(false), 10); }
TEST_F(FailingAllocator, ThatFailsOnceGivesAnErrorOrTheRightResultAndNoLeak) { EXPECT_GT(failEachCall(true), 3); }

} // namespace
} // namespace kiln::test
