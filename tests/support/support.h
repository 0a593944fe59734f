// What a GoogleTest file includes:
//
//     TestGraph graph;
//     graph.output(ops::softmax(graph, graph.input("x", Type::kFloat32, {graph.symbol("n"), 7}), -1), "y");
//     Tensors const inputs = randomInputs(graph);
//     EXPECT_TRUE(isClose(run(graph, inputs, {{"backend", "cpu"}}), runReference(graph, inputs)));
#pragma once

#include "tools/conformance/runner.h"

#include <gtest/gtest.h>

#define KILN_SKIP_WITHOUT_GPU()                                                                                        \
    if (std::string const kilnReason = ::kiln::test::whyUnavailable("cuda"); !kilnReason.empty()) {                    \
        GTEST_SKIP() << kilnReason;                                                                                    \
    }                                                                                                                  \
    static_cast<void>(0)

namespace kiln {

// GoogleTest finds these by name.
inline void PrintTo(Dim dim, std::ostream* stream) { *stream << toText(dim); }
inline void PrintTo(Type type, std::ostream* stream) { *stream << toText(type); }

namespace test {

inline testing::AssertionResult succeedsWithout(std::string const& problem) {
    return problem.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << problem;
}

/// See difference().
inline testing::AssertionResult isClose(HostTensor const& actual, HostTensor const& expected, double tolerance) {
    return succeedsWithout(difference(actual, expected, tolerance));
}

inline testing::AssertionResult isClose(HostTensor const& actual, HostTensor const& expected) {
    return isClose(actual, expected, toleranceOf(expected.type));
}

inline testing::AssertionResult isClose(Tensors const& actual, Tensors const& expected,
                                        double tolerance = toleranceOf(Type::kFloat32)) {
    return succeedsWithout(difference(actual, expected, tolerance));
}

/// `body` throws an Error whose message has `words` in it.
template <typename Body>
testing::AssertionResult failsWith(std::string const& words, Body const& body) {
    try {
        body();
    } catch (Error const& error) {
        std::string const message = error.what();
        return succeedsWithout(message.find(words) != std::string::npos ? "" : "it failed with: " + message);
    }
    return succeedsWithout("it did not fail");
}

} // namespace test
} // namespace kiln
