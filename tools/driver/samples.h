// Calibration data, a sample at a time, from a .npz or .npy file, a picture, or a folder of these.
#pragma once

#include "tools/driver/inputs.h"
#include "tools/driver/numpy.h"

#include <optional>

namespace kiln::driver {

struct SampleFiles {
    Strings samples;
    Strings others;
};

/// A file itself, or those of a folder and its subfolders, in order of name, but without what is hidden.
SampleFiles sampleFiles(std::string const& path);

/// Its memory does not grow with the data.
class SampleReader {
public:
    /// The shapes in `inputs` are those of one sample. Fails when `path` holds no file of a known kind.
    SampleReader(Workbench const& bench, std::string const& path, InputSpecs inputs);

    /// In the order and the types of the inputs. Empty after the last.
    std::optional<std::vector<Array>> next();
    /// As if all files held as many as the current one.
    size_t estimatedCount() const { return mFiles.size() * mCountInFile; }
    std::string const& currentFile() const { return mFiles[mOpened - 1]; }

private:
    struct Stream {
        NpyStream elements;
        Ints sampleShape;
    };

    void open(std::string const& path);
    void adopt(std::map<std::string, NpyStream> arrays);
    InputSpec const& onlyInput() const;

    InputSpecs mInputs;
    ImageFormat mImageFormat;
    Strings mFiles;
    size_t mOpened = 0;
    std::vector<Stream> mStreams;
    size_t mCountInFile = 0;
    size_t mLeftInFile = 0;
};

} // namespace kiln::driver
