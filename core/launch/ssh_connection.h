#pragma once

#include "core/base/files.h"
#include "core/base/time.h"

#include <optional>

namespace stepscope {

/// A POSIX shell on another machine, through the user's own `ssh`, so that their keys and jump hosts work.
class SshConnection {
public:
    /// Throws Error.
    explicit SshConnection(const std::string& host);
    ~SshConnection();
    SshConnection(const SshConnection&) = delete;
    SshConnection& operator=(const SshConnection&) = delete;

    /// A broken connection shows in receive().
    void send(std::string_view bytes) const;
    /// What has arrived, which is nothing after the timeout or when `wakeDescriptor` is readable. Empty once
    /// the connection has ended.
    [[nodiscard]] std::optional<std::string> receive(Nanos timeout, int wakeDescriptor) const;

private:
    FileDescriptor socket_;
    int process_ = 0;
};

} // namespace stepscope
