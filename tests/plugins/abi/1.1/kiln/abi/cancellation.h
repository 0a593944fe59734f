// Lets a program stop a build, a load or a run that is under way.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// Implemented by the program. Frozen.
class VCancellation {
public:
    /// Asked between any two steps of work, so it must be quick. Once it is true, it must stay so.
    virtual bool isRequested() noexcept = 0;

protected:
    ~VCancellation() = default;
};

} // namespace kiln

/// From now on, the calls that this thread makes into Kiln ask `cancellation`, on this thread alone, and fail when it
/// says so. Their objects stay usable. Null ends the watch. Gives the one that was set before.
extern "C" KILN_EXPORT kiln::VCancellation* kilnWatchCancellation(kiln::VCancellation* cancellation) noexcept;
