// Checks engines against the reference, and looks for the cause when they differ.
#pragma once

#include "tools/lib/driver/verifying/compare.h"
#include "tools/lib/driver/verifying/peaks.h"

#include <optional>

namespace kiln::driver {

struct Divergence {
    std::string layer;
    std::string tensor;
    Difference difference;
};

class Verifier {
public:
    /// Runs the reference on `model.inputs`.
    Verifier(Workbench const& bench, Model model, double tolerance);

    /// By output name.
    std::map<std::string, Difference> compareOutputs(Arrays const& outputs) const;

    /// Bisects over builds that also give the tensors alive at one point of the model. That only parts the
    /// fusions across that point, so for a faulty fusion it finds the last layer in it.
    std::optional<Divergence> findFirstDivergence();
    /// The first of `tactics` without which the outputs are right.
    std::optional<std::string> findFaultyTactic(Strings const& tactics) const;
    /// One of `rewrites` without which the outputs are right.
    std::optional<std::string> findFaultyRewrite(Strings const& rewrites) const;

    /// The float32 tensors that FP16 has no room for: the inputs, then the others in running order.
    std::vector<Peak> findOverflows() const;

private:
    /// A tensor that is computed from the inputs. Positions are in running order.
    struct Traced {
        std::string name;
        std::string layer;
        size_t madeAt;
        size_t lastUsedAt;
    };

    Arrays buildAndRun(Strings extraOutputs, Settings const& settings) const;
    bool isRightWithout(char const* key, Strings names) const;
    std::optional<Divergence> probe(size_t position) const;
    void traceReference();

    Workbench const& mBench;
    Model mModel;
    double mTolerance;
    Arrays mExpected;
    std::vector<Traced> mTraced;
    /// The reference's values of mTraced.
    Arrays mTrace;
};

} // namespace kiln::driver
