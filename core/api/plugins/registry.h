#pragma once

#include "core/api/common/reporter.h"

#include <mutex>

namespace kiln::api {

class PluginRegistry final : public IPluginRegistry, private ILoggerFinder {
public:
    /// Both are null for the global one.
    PluginRegistry(ILogger* logger, IPluginRegistry* parent) : mErrors(logger), mParent(parent) {}
    ~PluginRegistry() override = default;

    bool registerCreator(IPluginCreator& creator, char const* space) noexcept override;
    bool deregisterCreator(IPluginCreator const& creator) noexcept override;
    IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept override;
    IPluginCreator* getPluginCreator(char const* name, char const* version, char const* space) noexcept override;
    void setErrorRecorder(IErrorRecorder* recorder) noexcept override { mErrors.setRecorder(recorder); }
    IErrorRecorder* getErrorRecorder() const noexcept override { return mErrors.recorder(); }
    bool isParentSearchEnabled() const noexcept override { return mSearchesParent; }
    void setParentSearchEnabled(bool enabled) noexcept override { mSearchesParent = enabled; }
    PluginLibraryHandle loadLibrary(char const* path) noexcept override;
    void deregisterLibrary(PluginLibraryHandle library) noexcept override;

private:
    struct Entry {
        std::string name;
        std::string version;
        std::string space;
        IPluginCreator* creator;
        PluginLibraryHandle library;
    };

    ILogger* findLogger() override { return ::getLogger(); }
    /// All of them or none.
    void add(Span<IPluginCreator*> creators, char const* space, PluginLibraryHandle library);

    Reporter mErrors;
    IPluginRegistry* mParent;
    bool mSearchesParent = true;
    mutable std::mutex mMutex;
    std::vector<Entry> mEntries;
    mutable std::vector<IPluginCreator*> mList;
};

} // namespace kiln::api
