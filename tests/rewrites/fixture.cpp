#include "tests/rewrites/fixture.h"

#include <nlohmann/json.hpp>

namespace kiln::test {

Steps Rewrites::nodes(Settings const& settings) {
    BuildOptions options{settings, {rangesOf(net, 1, kMaxLength)}};
    options.settings["backend"] = "cpu";
    optimized = sharedHost().optimize(net.raw(), options);

    options.settings["precision"] = "fp32";
    Runner runner(net, options);
    Value const first = net.raw().outputs()[0].value;
    for (int64_t const dynamicLength : {5, 1}) {
        Tensors const inputs = randomInputs(net, 1, dynamicLength);
        EXPECT_TRUE(isClose(runner.run(inputs), runReference(net, inputs),
                            toleranceOf(isFloat(first.type()) ? first.type() : Type::kFloat32)));
    }

    StringSink description;
    runner.engine().describe(description);
    nlohmann::json const profile = nlohmann::json::parse(description.bytes).at("profiles").at(0);
    arenaBytes = profile.at("arena_bytes");
    liveBytes = profile.at("live_bytes");

    Steps steps;
    for (Node const node : Graph(*optimized).nodes()) {
        steps.push_back(describe(node));
    }
    return steps;
}

Steps Rewrites::work(Settings const& settings) {
    Steps steps = nodes(settings);
    std::erase_if(steps, [](std::string const& step) {
        return step == "reshape" || step == "transpose" || step == "slice" || step == "expand";
    });
    return steps;
}

Steps Rewrites::opsOnGpu(std::string const& precision) {
    Settings const settings{{"backend", "cuda"}, {"cuda.offline", "sm_90"}, {"precision", precision}};
    optimized = sharedHost().optimize(net.raw(), {settings, {rangesOf(net, 1, kMaxLength)}});
    Tensors const inputs = randomInputs(net, 1);
    EXPECT_TRUE(
        isClose(runReference(Graph(*optimized), inputs), runReference(net, inputs), toleranceOf(Type::kFloat32)));
    Steps steps;
    for (Node const node : Graph(*optimized).nodes()) {
        steps.emplace_back(node.op());
    }
    return steps;
}

Node Rewrites::find(std::string const& op) const {
    for (Node const node : Graph(*optimized).nodes()) {
        if (node.op() == op) {
            return node;
        }
    }
    fail("the rewrites left no '", op, "'");
}

Steps withBlocks(Steps steps, Steps const& block, int count) {
    for (int index = 0; index < count; ++index) {
        steps.insert(steps.end(), block.begin(), block.end());
    }
    return steps;
}

} // namespace kiln::test
