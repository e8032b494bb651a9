# `cargo xtask dist` makes this formula from packaging/fdtrace.rb.
class Fdtrace < Formula
  desc "@DESCRIPTION@"
  version "@VERSION@"
  license any_of: ["MIT", "Apache-2.0"]

  on_macos do
    on_arm do
      url "@URL@/fdtrace-@VERSION@-aarch64-apple-darwin.tar.gz"
      sha256 "@aarch64-apple-darwin@"
    end
    on_intel do
      url "@URL@/fdtrace-@VERSION@-x86_64-apple-darwin.tar.gz"
      sha256 "@x86_64-apple-darwin@"
    end
  end

  on_linux do
    on_arm do
      url "@URL@/fdtrace-@VERSION@-aarch64-unknown-linux-gnu.tar.gz"
      sha256 "@aarch64-unknown-linux-gnu@"
    end
    on_intel do
      url "@URL@/fdtrace-@VERSION@-x86_64-unknown-linux-gnu.tar.gz"
      sha256 "@x86_64-unknown-linux-gnu@"
    end
  end

  def install
    bin.install "bin/fdtrace"
    man1.install Dir["share/man/man1/*"]
    bash_completion.install "share/bash-completion/completions/fdtrace"
    zsh_completion.install "share/zsh/site-functions/_fdtrace"
    fish_completion.install "share/fish/vendor_completions.d/fdtrace.fish"
  end

  test do
    assert_match version.to_s, shell_output("#{bin}/fdtrace --version")
  end
end
