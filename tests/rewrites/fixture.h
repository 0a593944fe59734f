#pragma once

#include "tests/rewrites/net.h"
#include "tests/support/support.h"

#include <algorithm>

namespace kiln::test {

using Steps = std::vector<std::string>;

/// A network to write, and what the rewrites make of it. Dynamic axes run from 1 to kMaxLength.
class Rewrites : public testing::Test {
protected:
    static constexpr int64_t kMaxLength = 6;

    /// describe() of each node that the rewrites leave, views included. Also expects the engine to agree with
    /// the reference on the network as it was written.
    Steps nodes(Settings const& settings = {});
    /// Likewise, without views.
    Steps work(Settings const& settings = {});
    /// The ops that the rewrites leave for an H100, which need not be there. Also expects their references to agree.
    Steps opsOnGpu(std::string const& precision = "fp16");
    /// The first node of `op`, after one of the above.
    Node find(std::string const& op) const;

    Net net;
    Dim batch = net.symbol("batch");
    Dim length = net.symbol("length");
    Owned<VGraph> optimized;
    /// What its engine says of its one profile.
    int64_t arenaBytes = 0;
    int64_t liveBytes = 0;
};

/// `steps`, with `block` appended `count` times.
Steps withBlocks(Steps steps, Steps const& block, int count);

} // namespace kiln::test
