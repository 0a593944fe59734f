#include "tools/lib/driver/building/samples.h"

#include "tools/lib/driver/files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

namespace kiln::driver {
namespace {

namespace fs = std::filesystem;

/// Links are followed. A folder is read once, however many ways lead to it.
void addFolder(fs::path const& folder, std::set<fs::path>& seen, SampleFiles& listed) {
    static Strings const kExtensions = split(".npz .npy .jpg .jpeg .png .bmp .gif .pgm .ppm .pnm", " ");
    if (!seen.insert(fs::canonical(folder)).second) {
        return;
    }
    for (fs::path const& path : std::set<fs::path>(fs::directory_iterator(folder), fs::directory_iterator())) {
        if (path.filename().string().starts_with('.')) {
            continue;
        }
        std::error_code absent;
        fs::file_status const status = fs::status(path, absent);
        if (is_directory(status)) {
            addFolder(path, seen, listed);
        } else if (absent || (is_regular_file(status) && std::ranges::count(kExtensions, extensionOf(path)) > 0)) {
            listed.samples.push_back(path); // Reading a link to nothing then names it.
        } else {
            listed.others.push_back(path);
        }
    }
}

Strings filesIn(Workbench const& bench, std::string const& path) {
    SampleFiles listed = sampleFiles(path);
    for (std::string const& other : listed.others) {
        bench.log(Severity::kWarning, text("'", other, "' is no calibration data, and is skipped"));
    }
    if (listed.samples.empty()) {
        fail("the calibration folder '", path, "' holds no .npz file, .npy file or picture");
    }
    return std::move(listed.samples);
}

ByteReader readerOf(std::shared_ptr<std::istream> const& stream) {
    return [stream](char* bytes, size_t count) {
        return static_cast<size_t>(stream->read(bytes, static_cast<std::streamsize>(count)).gcount());
    };
}

} // namespace

SampleFiles sampleFiles(std::string const& path) try {
    if (!fs::is_directory(path)) {
        return {{path}, {}};
    }
    SampleFiles listed;
    std::set<fs::path> seen;
    addFolder(path, seen, listed);
    return listed;
} catch (fs::filesystem_error const& error) {
    fail("cannot read '", error.path1().string(), "': ", error.code().message());
}

SampleReader::SampleReader(Workbench const& bench, InputSpecs inputs, Ints pictureShape, InputSpecs extras)
    : mBench(bench), mInputs(std::move(inputs)), mExtras(std::move(extras)), mPictureShape(std::move(pictureShape)),
      mImageFormat(imageFormatFromSettings(bench.environment())),
      mFiles(bench.hasBatches() ? Strings() : filesIn(bench, bench.setting("calibration.data"))) {}

InputSpec const& SampleReader::onlyInput() const {
    if (mInputs.size() != 1) {
        fail("it holds one tensor, but the model has ", mInputs.size(),
             " inputs; key the tensors by their names, in a .npz file or a dict");
    }
    return mInputs[0];
}

bool SampleReader::openNext() {
    if (!mBench.hasBatches()) {
        if (mOpened == mFiles.size()) {
            return false;
        }
        mSubject = text("'", mFiles[mOpened], "'");
        open(mFiles[mOpened++]);
        return true;
    }
    std::optional<Arrays> batch = mBench.readBatch(mOpened);
    if (batch) {
        mSubject = text("calibration batch ", ++mOpened);
        about(mSubject, [&] {
            std::map<std::string, NpyStream> streams;
            for (auto& [name, array] : *batch) {
                streams.emplace(isUnnamed(*batch) ? onlyInput().name : name, std::move(array));
            }
            adopt(std::move(streams));
        });
    }
    return batch.has_value();
}

void SampleReader::open(std::string const& path) {
    std::string const start = readFile(path, 16);
    about(mSubject, [&] {
        if (isNpz(start)) {
            std::map<std::string, NpyStream> arrays = streamNpz(path);
            adopt(isUnnamed(arrays) ? decltype(arrays){{onlyInput().name, arrays.at("arr_0")}} : arrays);
        } else if (isNpy(start)) {
            adopt({{onlyInput().name, NpyStream(readerOf(std::make_shared<std::ifstream>(path, std::ios::binary)))}});
        } else if (std::string const file = readFile(path); isImage(file)) {
            adopt({{onlyInput().name, NpyStream(decodeImage(file, onlyInput().type, mPictureShape, mImageFormat))}});
        } else {
            fail("it is no .npz file, .npy file or picture",
                 mExtras.empty() ? "" : "; give token ids, or give text as `calibration` in Python");
        }
    });
}

void SampleReader::adopt(std::map<std::string, NpyStream> arrays) {
    mStreams.clear();
    InputSpecs wanted = mInputs;
    std::ranges::copy_if(mExtras, std::back_inserter(wanted),
                         [&](InputSpec const& extra) { return arrays.contains(extra.name); });
    for (InputSpec const& input : wanted) {
        auto const found = arrays.find(input.name);
        if (found == arrays.end()) {
            Strings names;
            std::ranges::transform(arrays, std::back_inserter(names), [](auto const& entry) { return entry.first; });
            fail("it has no array for the input '", input.name, "', only ", names);
        }
        // The axes after the input's first make a row. Those before them, at most two, count the rows.
        Ints const& given = found->second.shape();
        int64_t const rowRank = std::max<int64_t>(std::ssize(input.shape) - 1, 0);
        int64_t const leading = std::ssize(given) - rowRank;
        int64_t const sampleRows = input.shape.empty() ? 1 : input.shape[0];
        if (leading < 0 || leading > 2) {
            fail("the input '", input.name, "' takes samples of shape ", input.shape,
                 " stacked along the first axis, not ", given);
        }
        size_t const rows = byteCount(Ints(given.begin(), given.begin() + leading), 1);
        if (rows % sampleRows != 0 || (!mStreams.empty() && rows / sampleRows != mCountInFile)) {
            fail("'", input.name, "' has the shape ", given, ", which is not a whole number of samples of shape ",
                 input.shape, ", as many as each other input has");
        }
        mLeftInFile = mCountInFile = rows / sampleRows;
        Ints shape = input.shape;
        std::copy(given.begin() + leading, given.end(), shape.end() - rowRank);
        mStreams.push_back({found->second, {input.name, input.type, shape}});
    }
}

std::optional<std::vector<Array>> SampleReader::next() {
    while (mLeftInFile == 0) {
        if (!openNext()) {
            return {};
        }
    }
    --mLeftInFile;
    return about(mSubject, [&] {
        std::vector<Array> sample;
        for (auto& [elements, spec] : mStreams) {
            sample.push_back(forInput(spec.name, elements.take(spec.shape), spec.type));
        }
        return sample;
    });
}

} // namespace kiln::driver
