#!/usr/bin/env bash
# Builds kvm for aarch64 in build/aarch64, and runs the conformance suite under qemu. Arguments go to its runner.
# Debian's arm64 libraries are unpacked there too, so nothing is installed.
set -euo pipefail

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
folder=$root/build/aarch64
sysroot=$folder/sysroot
libraries=$sysroot/usr/lib/aarch64-linux-gnu:$sysroot/lib/aarch64-linux-gnu
packages=(libuv1 libuv1-dev libxxhash0 libxxhash-dev libpng16-16 libpng-dev zlib1g zlib1g-dev)

fetch_libraries() {
    local downloads=$folder/downloads package
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
        -o Dir::State::lists="$downloads/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$downloads")
    mkdir -p "$downloads/lists/partial"
    "${apt[@]}" update
    (cd "$downloads" && "${apt[@]}" download "${packages[@]}")
    for package in "$downloads"/*.deb; do dpkg-deb -x "$package" "$downloads/unpacked"; done
    mv "$downloads/unpacked" "$sysroot"
    rm -r "$downloads"
}

[[ -d $sysroot ]] || fetch_libraries
if [[ ! -f $folder/meson/build.ninja ]]; then
    cat >"$folder/sysroot.ini" <<END
[properties]
sys_root = '$sysroot'
pkg_config_libdir = '$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig'

[built-in options]
c_args = ['-I$sysroot/usr/include']
c_link_args = ['-Wl,-rpath-link,$libraries']
END
    QEMU_LD_PREFIX=/usr/aarch64-linux-gnu meson setup --cross-file "$root/tests/cross/aarch64.ini" \
        --cross-file "$folder/sysroot.ini" "$folder/meson" "$root"
fi
ninja -C "$folder/meson" tools/kvm
printf '#!/usr/bin/env bash\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -E %q %q "$@"\n' \
    "LD_LIBRARY_PATH=$libraries" "$folder/meson/tools/kvm" >"$folder/kvm"
chmod +x "$folder/kvm"

export PYTHONPATH=$root/tests KVM_CACHE_DIR=$folder/cache
python3 -B -m conformance.writers "$folder/written"
exec python3 -B -m conformance --kvm "$folder/kvm" --require-device --heavy never --timeout 600 \
    --examples "$root/examples" "$@" "$root/tests/conformance" "$folder/written"
