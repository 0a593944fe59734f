#pragma once

#include "core/api/common/reporter.h"

#include <kiln/abi/host.h>

namespace kiln::api {

class SelectorAdapter final : public VSelector {
public:
    SelectorAdapter(IAlgorithmSelector& selector, bool rejectsEmpty, Reporter const& errors);
    ~SelectorAdapter();

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override;
    void report(ChoicePoint const& point, Candidate const& winner) noexcept override;
    /// Reports all the winners at once.
    void finish();

private:
    struct Winner;

    IAlgorithmSelector& mSelector;
    bool mRejectsEmpty;
    Reporter const& mErrors;
    std::vector<std::unique_ptr<Winner>> mWinners;
};

/// Several selectors as one. Each is shown what those before it have allowed.
class SelectorChain final : public VSelector {
public:
    void add(VSelector& selector) { mSelectors.push_back(&selector); }
    /// What core takes.
    VSelector* orNull() { return mSelectors.empty() ? nullptr : this; }

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override;
    void report(ChoicePoint const& point, Candidate const& winner) noexcept override;

private:
    std::vector<VSelector*> mSelectors;
};

} // namespace kiln::api
