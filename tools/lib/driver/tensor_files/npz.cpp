// A .npz file is a zip archive with NAME.npy for each array.
#include "tools/lib/driver/tensor_files/numpy.h"
#include "tools/lib/driver/text.h"

#include <zip.h>

#include <algorithm>
#include <deque>

namespace kiln::driver {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source inMemory(std::string_view bytes) {
    Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
    if (!source) {
        throw std::bad_alloc();
    }
    return source;
}

Archive openArchive(Source const& source, int flags) {
    Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
    if (!archive) {
        fail("it is damaged or cut short");
    }
    zip_source_keep(source.get()); // The archive frees it too.
    return archive;
}

NpyStream openArray(std::shared_ptr<zip_t> const& archive, zip_uint64_t index) {
    zip_file_t* const opened = zip_fopen_index(archive.get(), index, 0);
    if (opened == nullptr) {
        fail(zip_strerror(archive.get()));
    }
    std::shared_ptr<zip_file_t> const entry(opened, [archive](zip_file_t* file) { zip_fclose(file); });
    return NpyStream([entry](char* bytes, size_t count) {
        zip_int64_t const got = zip_fread(entry.get(), bytes, count);
        if (got < 0) {
            fail("it is damaged");
        }
        return static_cast<size_t>(got);
    });
}

/// Calls take(name, index) for each array, and gives the reasons of those calls that failed, by name.
template <typename Take>
std::map<std::string, std::string> eachArray(zip_t* archive, Take const& take) {
    std::map<std::string, std::string> unreadable;
    std::string other;
    bool hasReadable = false;
    auto const entries = static_cast<zip_uint64_t>(zip_get_num_entries(archive, 0));
    for (zip_uint64_t index = 0; index < entries; ++index) {
        char const* const entry = zip_get_name(archive, index, ZIP_FL_ENC_RAW);
        std::string name = entry != nullptr ? entry : "";
        // macOS keeps the attributes of x.npy in __MACOSX/._x.npy.
        if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) {
            other = other.empty() ? name : other;
            continue;
        }
        name.resize(name.size() - kSuffix.size());
        try {
            take(name, index);
            hasReadable = true;
        } catch (Error const& error) {
            unreadable[name] = text("array '", name, "': ", error.what());
        }
    }
    if (!hasReadable && !unreadable.empty()) {
        fail(unreadable.begin()->second);
    }
    if (!hasReadable && !other.empty()) {
        fail("it is a zip archive, but '", other, "' in it is no array; write it with numpy.savez()");
    }
    return unreadable;
}

void addEntry(zip_t* archive, std::string const& name, std::string_view bytes) {
    Source const source = inMemory(bytes);
    zip_int64_t const index = zip_file_add(archive, name.c_str(), source.get(), ZIP_FL_ENC_GUESS);
    if (index < 0) {
        fail("cannot add '", name, "' to a .npz file: ", zip_strerror(archive));
    }
    zip_source_keep(source.get());
    zip_set_file_compression(archive, static_cast<zip_uint64_t>(index), ZIP_CM_STORE, 0);
}

} // namespace

bool isNpz(std::string_view file) { return file.starts_with("PK"); }

bool isUnnamed(std::map<std::string, NpyStream> const& archive) {
    return !archive.empty() && std::ranges::all_of(archive, [](auto const& entry) {
        return entry.second.isReadable() == (entry.first == "arr_0");
    });
}

NpzContents decodeNpz(std::string_view file) {
    std::shared_ptr<zip_t> const archive = openArchive(inMemory(file), ZIP_RDONLY);
    NpzContents contents;
    contents.unreadable = eachArray(archive.get(), [&](std::string const& name, zip_uint64_t index) {
        NpyStream array = openArray(archive, index);
        contents.arrays.insert_or_assign(name, array.take(array.shape()));
    });
    for (auto const& entry : contents.unreadable) {
        contents.arrays.erase(entry.first); // An archive that was added to may hold an older one.
    }
    return contents;
}

std::map<std::string, NpyStream> streamNpz(std::string const& path) {
    std::shared_ptr<zip_t> const archive =
        openArchive(Source(zip_source_file_create(path.c_str(), 0, -1, nullptr), zip_source_free), ZIP_RDONLY);
    std::map<std::string, NpyStream> streams;
    auto const unreadable = eachArray(archive.get(), [&](std::string const& name, zip_uint64_t index) {
        streams.insert_or_assign(name, openArray(archive, index));
    });
    for (auto const& [name, reason] : unreadable) {
        streams.insert_or_assign(name, NpyStream(reason));
    }
    return streams;
}

std::string encodeNpz(Arrays const& arrays) {
    std::deque<std::string> entries; // libzip reads them when the archive closes.
    Source const source = inMemory({});
    Archive archive = openArchive(source, ZIP_TRUNCATE);
    for (auto const& [name, array] : arrays) {
        addEntry(archive.get(), name + std::string(kSuffix), entries.emplace_back(encodeNpy(array)));
    }
    if (zip_close(archive.get()) != 0) {
        fail("cannot make a .npz file: ", zip_strerror(archive.get()));
    }
    [[maybe_unused]] zip_t const* const freedByClose = archive.release();
    zip_stat_t status{};
    zip_source_stat(source.get(), &status);
    std::string file(status.size, '\0');
    if (zip_source_open(source.get()) != 0 ||
        zip_source_read(source.get(), file.data(), file.size()) != std::ssize(file)) {
        fail("cannot make a .npz file: ", zip_error_strerror(zip_source_error(source.get())));
    }
    return file;
}

} // namespace kiln::driver
