// Calibration data, a sample at a time, from a .npz or .npy file, a picture, a folder of these, or a program.
#pragma once

#include "tools/lib/driver/building/workbench.h"
#include "tools/lib/driver/tensor_files/inputs.h"
#include "tools/lib/driver/tensor_files/numpy.h"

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
    /// Reads the workbench's data. The shapes in `inputs` are those of one sample. A picture fills `pictureShape`, in
    /// which -1 keeps its own length. Fails for a folder that holds no file of a known kind.
    /// Those of `extras` that a file or a batch has follow the inputs in its samples.
    SampleReader(Workbench const& bench, InputSpecs inputs, Ints pictureShape, InputSpecs extras = {});

    /// In the order and the types of the inputs. Empty after the last.
    std::optional<std::vector<Array>> next();
    /// As if all files held as many as the current one. It is 0 for a program's batches.
    size_t estimatedCount() const { return mFiles.size() * mCountInFile; }

private:
    struct Stream {
        NpyStream elements;
        InputSpec sample;
    };

    /// False after the last.
    bool openNext();
    void open(std::string const& path);
    void adopt(std::map<std::string, NpyStream> arrays);
    InputSpec const& onlyInput() const;

    Workbench const& mBench;
    InputSpecs mInputs;
    InputSpecs mExtras;
    Ints mPictureShape;
    ImageFormat mImageFormat;
    Strings mFiles;
    size_t mOpened = 0;
    /// The current file or batch, for errors.
    std::string mSubject;
    std::vector<Stream> mStreams;
    size_t mCountInFile = 0;
    size_t mLeftInFile = 0;
};

} // namespace kiln::driver
