#pragma once

#include "core/api/common/creation.h"
#include "core/api/common/reporter.h"

#include <map>
#include <mutex>
#include <optional>
#include <set>

namespace kiln::api {

class PluginRegistry final : public Creators, private ILoggerFinder {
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
    IPluginCreator* findAsV2(char const* name, char const* version, char const* space) const override;
    std::vector<std::string> pluginNames() const override;
    /// Of the creators whose code lies in that library, whoever registered them.
    std::set<std::string> pluginNamesIn(PluginLibraryHandle library) const;
#ifdef KILN_TENSORRT_10
    bool registerCreator(IPluginCreatorInterface& creator, char const* space) noexcept override;
    bool deregisterCreator(IPluginCreatorInterface const& creator) noexcept override;
    IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept override {
        return listAll(count, false);
    }
    IPluginCreatorInterface* const* getAllCreatorsRecursive(int32_t* count) noexcept override {
        return listAll(count, true);
    }
    IPluginCreatorInterface* getCreator(char const* name, char const* version, char const* space) noexcept override;
    IPluginResource* acquirePluginResource(char const* key, IPluginResource* resource) noexcept override;
    int32_t releasePluginResource(char const* key) noexcept override;
#endif

private:
    using Creator = KILN_BY_VERSION(IPluginCreator, IPluginCreatorInterface);

    struct Entry {
        std::string name;
        std::string version;
        std::string space;
        Creator* given;
        /// The same, or a V2 creator of its own that stands for it.
        std::shared_ptr<IPluginCreator> creator;
        PluginLibraryHandle library;
    };

    ILogger* findLogger() override { return ::getLogger(); }
    /// All of them or none.
    void add(Span<Creator*> creators, char const* space, PluginLibraryHandle library);
    bool remove(Creator const& creator);
    std::optional<Entry> find(char const* name, char const* version, char const* space) const;
#ifdef KILN_TENSORRT_10
    IPluginCreatorInterface* const* listAll(int32_t* count, bool withParent) const;

    /// With the number of users.
    std::map<std::string, std::pair<std::unique_ptr<IPluginResource>, int64_t>> mResources;
    /// Without the parent's, and with them.
    mutable std::vector<IPluginCreatorInterface*> mWholeLists[2];
#endif

    Reporter mErrors;
    IPluginRegistry* mParent;
    bool mSearchesParent = true;
    mutable std::mutex mMutex;
    std::vector<Entry> mEntries;
    mutable std::vector<IPluginCreator*> mList;
};

} // namespace kiln::api
