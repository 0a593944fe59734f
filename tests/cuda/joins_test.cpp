// Products write and read windows of one buffer, so that concats and splits of channels take no copy.
#include "tests/rewrites/net.h"
#include "tests/support/support.h"

#include <kiln/ops/movement.h>

#include <nlohmann/json.hpp>

namespace kiln::test {
namespace {

Wire joined(Net& net, Values const& parts) { return net.node(ops::Concat{1}, parts); }

Wire features(Net& net) { return net.in({net.symbol("batch"), 8, 9, 7}).conv(16, 3).relu(); }

/// Each layer reads all the layers before it.
void addDenseBlock(Net& net) {
    Values layers{features(net)};
    for (int layer = 0; layer < 4; ++layer) {
        layers.push_back((joined(net, layers) * 0.5).relu().conv(8, 3));
    }
    net.out(joined(net, layers).conv(8, 1));
}

/// The same, but each join takes the one before.
void addNestedJoins(Net& net) {
    Wire all = features(net);
    for (int layer = 0; layer < 3; ++layer) {
        all = joined(net, {all.conv(8, 3).relu(), all});
    }
    net.out(all.conv(8, 1));
}

/// Half of the channels go through a chain, and every stage is joined.
void addSplitBlock(Net& net) {
    Wire const both = features(net);
    Values stages{both.slice(1, 0, 8), both.slice(1, 8, 8)};
    for (int stage = 0; stage < 2; ++stage) {
        Wire const last(net, stages.back());
        stages.push_back(last + last.conv(8, 3).relu());
    }
    net.out(joined(net, stages).conv(8, 1));
}

/// No one buffer can hold these in both orders, or one of them twice.
void addRivalJoins(Net& net) {
    Wire const first = features(net);
    Wire const second = first.conv(8, 1);
    net.out(joined(net, {first, second}).conv(8, 1) + joined(net, {second, first, second}).conv(8, 1));
}

struct Network {
    void (*add)(Net&);
    /// Besides those of the input and the output.
    int64_t copies;
};

constexpr Network kNetworks[] = {{addDenseBlock, 0}, {addNestedJoins, 0}, {addSplitBlock, 0}, {addRivalJoins, 3}};

TEST(CudaJoins, TakeNoCopiesThatCanBeAvoided) {
    Settings const settings{{"backend", "cuda"},
                            {"cuda.offline", "sm_90"},
                            {"precision", "fp16"},
                            {"effort", "0"},
                            {"disable-tactics", "cuda.conv.direct\ncudnn.*\ncublas.*"}};
    Host const host(settings);
    for (Network const& network : kNetworks) {
        Net net(host);
        network.add(net);
        StringSink json;
        host.load(host.build(net.raw(), {settings, {rangesOf(net, 1, 3)}}), settings)->describe(json);
        nlohmann::json const steps = nlohmann::json::parse(json.bytes).at("profiles").at(0).at("steps");
        auto const copies = std::ranges::count_if(steps, [](auto const& step) { return step.at("op") == "convert"; });
        EXPECT_EQ(copies, 2 + network.copies) << &network - kNetworks << steps.dump(1);
    }
}

TEST(CudaJoins, GiveWhatTheReferenceGives) {
    KILN_SKIP_WITHOUT_GPU();
    // Without Kiln's own convolutions, the results are copied to their windows.
    for (char const* const disabled : {"cuda.conv.direct\ncudnn.*\ncublas.*", "cuda.conv.*"}) {
        for (Network const& network : kNetworks) {
            Net net;
            network.add(net);
            Runner runner(
                net, {{{"backend", "cuda"}, {"effort", "0"}, {"disable-tactics", disabled}}, {rangesOf(net, 1, 3)}});
            for (int64_t const batch : {3, 1}) {
                Tensors const inputs = randomInputs(net, batch, batch);
                EXPECT_TRUE(isClose(runner.run(inputs).at("y0"), runReference(net, inputs).at("y0")))
                    << &network - kNetworks;
            }
        }
    }
}

} // namespace
} // namespace kiln::test
