#version 450
// Scales a picture to the size of the target.
//   kvm enlarge.comp --threads 800,600 source=in.png target=zeros:600x800 -o target=out.png
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID);
    imageStore(target, at, texture(source, (at + 0.5) / imageSize(target)));
}
