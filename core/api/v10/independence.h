// kDISTRIBUTIVE_INDEPENDENCE: a build takes only kernels that treat every row of a product or a reduction alike, so
// equal rows give equal bits wherever they stand.
#pragma once

#include "core/api/common/reporter.h"

#include <kiln/abi/host.h>

#include <algorithm>

namespace kiln::api {

/// The vendors' libraries promise no such thing. Winograd's algorithm treats a pixel by its place in a tile, and the
/// others work on blocks of rows in ways that may depend on the block. Without them, an op runs as simpler ones.
constexpr char const* kDependentTactics[] = {"cublas.*",
                                             "cudnn.*",
                                             "onednn.*",
                                             "cpu.conv.winograd",
                                             "cpu.attention*",
                                             "cuda.attention*",
                                             "cuda.pagedAttention*",
                                             "cuda.linear*",
                                             "cuda.fusedLinear*"};

/// Keeps strangers' tactics from Kiln's own ops, as nothing is known of their order of sums.
class OwnTacticsOnly final : public VSelector {
public:
    explicit OwnTacticsOnly(Reporter const& errors) : mErrors(errors) {}

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        // Only a plugin's op has a domain, and what that computes is the plugin's own affair.
        if (std::strchr(point.node->op, '.') != nullptr) {
            return;
        }
        std::ranges::transform(candidates, allowed, isOwn);
        if (std::ranges::none_of(candidates, isOwn)) {
            mErrors.error(ErrorCode::kINVALID_CONFIG,
                          text("kDISTRIBUTIVE_INDEPENDENCE is not known to hold for '", candidates[0].tactic,
                               "', which alone runs '", point.name, "'"));
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& /*winner*/) noexcept override {}

private:
    static bool isOwn(Candidate const& candidate) {
        constexpr std::string_view kOwners[] = {"cpu", "cuda", "movement", "control", "reference"};
        std::string_view const tactic = candidate.tactic;
        return std::ranges::count(kOwners, tactic.substr(0, tactic.find('.'))) > 0;
    }

    Reporter const& mErrors;
};

} // namespace kiln::api
