#include "core/report/output_file.h"

#include "core/store/run_file.h"

#include <fstream>
#include <iostream>
#include <sstream>

namespace stepscope {

void writeOutputFile(const std::filesystem::path& path, IfExists ifExists,
                     const std::function<void(std::ostream&)>& write) {
    std::error_code ignored;
    const bool exists = std::filesystem::exists(path, ignored);
    // A pipe or a device cannot be replaced, and a folder fails here with the right message.
    if (path == "-" || (exists && !std::filesystem::is_regular_file(path, ignored))) {
        std::ofstream file;
        if (path != "-") {
            file.open(path, std::ios::binary);
        }
        std::ostream& out = path == "-" ? std::cout : file;
        write(out);
        if (!out.flush()) {
            failOn(path, "cannot be written: " + lastSystemError());
        }
        return;
    }
    if (exists && isRunFile(path)) {
        failOn(path, "is a run file, and an export never replaces one. Choose another name");
    }
    const std::filesystem::path target = exists ? std::filesystem::canonical(path) : path;
    if (ifExists == IfExists::Refuse && isTaken(target)) {
        failOn(path, "exists already. Add --force to replace it, or choose another name");
    }
    std::ostringstream content;
    write(content);
    writeWholeFile(target, content.view(), ifExists);
}

void refuseToOverwrite(const std::vector<std::string>& inputs, const std::filesystem::path& output) {
    for (const std::string& input : inputs) {
        if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored)) {
            failOn(output, "is an input, and an export never replaces one. Choose another name");
        }
    }
}

} // namespace stepscope
