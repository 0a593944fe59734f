#pragma once

#include "tests/support/install.h"
#include "tests/support/support.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::test {

class RecordingLog final : public VLog {
public:
    void write(Severity severity, char const* message) noexcept override {
        (severity <= Severity::kWarning ? warnings : details) += text(message, "\n");
    }
    void progress(char const* /*stage*/, size_t /*done*/, size_t /*total*/) noexcept override {}

    std::string warnings;
    std::string details;
};

/// Counts what it gives, and refuses the requests from `failsAt` up to `recoversAt`.
class CountingMemory final : public VMemory {
public:
    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        ++requests;
        if (requests >= failsAt && requests < recoversAt) {
            error.fail("the allocator is spent");
            return nullptr;
        }
        ++live;
        return std::aligned_alloc(256, (bytes + 255) / 256 * 256);
    }
    void free(void* block) noexcept override {
        --live;
        std::free(block);
    }

    int requests = 0;
    int failsAt = INT32_MAX;
    int recoversAt = INT32_MAX;
    int live = 0;
};

/// x [batch, 8] -> y = softmax(relu(x w)) [batch, 5].
inline void addClassifier(Graph const& graph) {
    Value const x = graph.input("x", Type::kFloat32, {graph.symbol("batch"), 8});
    Value const scores =
        ops::matmul(graph.named("dense"), x, constantOf(graph, randomTensor(Type::kFloat32, {8, 5}, 7)));
    graph.output(ops::softmax(graph.named("odds"), ops::compute(graph, Opcode::kRelu, {scores}), 1), "y");
}

inline BuildOptions batchesUpTo(int64_t most, Settings settings = {}) {
    settings.emplace("backend", "cpu");
    settings.emplace("effort", "0");
    return {settings, {{{"x", {{1, 8}, {2, 8}, {most, 8}}}}}};
}

inline Owned<VContext> contextOf(VEngine const& engine, bool withMemory = true) {
    Checked checked;
    return Owned<VContext>(checked(engine.createContext(withMemory, checked)));
}

inline size_t occurrences(std::string const& whole, std::string const& part) {
    size_t count = 0;
    for (size_t at = whole.find(part); at != std::string::npos; at = whole.find(part, at + 1)) {
        ++count;
    }
    return count;
}

inline size_t stepsOf(VEngine const& engine, std::string const& op) {
    StringSink json;
    engine.describe(json);
    return occurrences(json.bytes, R"("op":")" + op + '"');
}

} // namespace kiln::test
