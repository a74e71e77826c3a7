#pragma once

#include <utility>

namespace stepscope {

/// Owns a file descriptor.
class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    ~Descriptor() { reset(); }
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }

    [[nodiscard]] int get() const { return number_; }
    void reset();

private:
    int number_;
};

/// Both ends close on exec, and reading never blocks.
struct Pipe {
    Descriptor reader;
    Descriptor writer;

    /// Throws Error.
    static Pipe open();
};

} // namespace stepscope
