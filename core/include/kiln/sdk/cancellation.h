#pragma once

#include <kiln/abi/cancellation.h>

namespace kiln {

/// While it lives, it can stop what its thread asks of Kiln. One that was made before it still can too.
class Cancellation : public VCancellation {
public:
    Cancellation() noexcept : mOuter(kilnWatchCancellation(this)) {}
    Cancellation(Cancellation const&) = delete;
    Cancellation& operator=(Cancellation const&) = delete;
    virtual ~Cancellation() { kilnWatchCancellation(mOuter); }

    bool isRequested() noexcept final {
        mIsRequested = mIsRequested || shouldStop() || (mOuter != nullptr && mOuter->isRequested());
        return mIsRequested;
    }

private:
    /// Not asked again after it was true.
    virtual bool shouldStop() noexcept = 0;

    VCancellation* mOuter;
    bool mIsRequested = false;
};

} // namespace kiln
