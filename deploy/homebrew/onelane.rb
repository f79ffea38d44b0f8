# Goes in a tap as Formula/onelane.rb, with OWNER replaced.
class Onelane < Formula
  desc "Makes duplicate CI triggers on a fleet of Macs safe and explainable"
  homepage "https://github.com/OWNER/onelane"
  url "https://github.com/OWNER/onelane.git", tag: "v0.1.0"
  license "MIT"
  head "https://github.com/OWNER/onelane.git", branch: "main"

  depends_on "protobuf" => :build
  depends_on "rust" => :build

  def install
    system "cargo", "install", *std_cargo_args(path: "agent")
    system "cargo", "install", *std_cargo_args(path: "coordinator/server")
    generate_completions_from_executable(bin/"onelane", "completions")
    doc.install Dir["docs/*"]
  end

  def caveats
    <<~EOS
      To keep the agent running:  onelane service install
      After an upgrade:           onelane agent restart
      A coordinator that is given no --etcd also needs:  brew install etcd
    EOS
  end

  test do
    ENV["ONELANE_HOME"] = testpath/"home"
    ENV["ONELANE_LOCK_ROOT"] = testpath/"locks"
    assert_match "owner", shell_output("#{bin}/onelane run --key test -- ls #{testpath}/locks/test.lock")
    system bin/"onelane", "agent", "stop"
  end
end
