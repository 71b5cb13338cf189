// 8-bit grey PNG and TIFF files. A canvas could make only RGBA, and on a phone nothing over 16 million pixels.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

const bigEndian = (number) => Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);

function pngChunk(type, bytes) {
  const name = new TextEncoder().encode(type);
  const add = (crc, byte) => CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8);
  return [bigEndian(bytes.length), name, bytes, bigEndian(~bytes.reduce(add, name.reduce(add, ~0)))];
}

// `nextRow` fills a row's pixels, from the top down. The whole image is never in memory.
function deflatedRows(width, height, nextRow, leadingZeros = 0) {
  let row = 0;
  const scanlines = new ReadableStream({
    pull(stream) {
      const scanline = new Uint8Array(leadingZeros + width);
      nextRow(scanline.subarray(leadingZeros));
      stream.enqueue(scanline);
      if (++row === height) stream.close();
    },
  });
  return new Response(scanlines.pipeThrough(new CompressionStream("deflate"))).arrayBuffer();
}

async function greyPng(width, height, nextRow) {
  const packed = await deflatedRows(width, height, nextRow, 1); // a row's first byte, 0, stands for no filter
  return new Blob([
    Uint8Array.of(137, 80, 78, 71, 13, 10, 26, 10),
    ...pngChunk("IHDR", Uint8Array.of(...bigEndian(width), ...bigEndian(height), 8, 0, 0, 0, 0)),
    ...pngChunk("IDAT", new Uint8Array(packed)),
    ...pngChunk("IEND", new Uint8Array()),
  ], { type: "image/png" });
}

// `slices` are from `deflatedRows`. Each becomes a page: its list of tags, and then its one strip.
function greyTiff(width, height, slices) {
  const [SHORT, LONG, TAG_BYTES] = [3, 4, 2 + 9 * 12 + 4];
  const parts = [Uint8Array.of(77, 77, 0, 42), bigEndian(8)];
  let start = 8;
  slices.forEach((strip, index) => {
    const padding = new Uint8Array(strip.byteLength % 2); // a page starts at an even place
    const end = start + TAG_BYTES + strip.byteLength + padding.length;
    // The size, 8 bits, deflate, black is 0, the strip's place, one sample, and the strip's rows and bytes.
    const tags = [
      [256, LONG, width], [257, LONG, height], [258, SHORT, 8], [259, SHORT, 8], [262, SHORT, 1],
      [273, LONG, start + TAG_BYTES], [277, SHORT, 1], [278, LONG, height], [279, LONG, strip.byteLength],
    ];
    const words = tags.flatMap(([tag, type, value]) => [(tag << 16) | type, 1, type === SHORT ? value << 16 : value]);
    parts.push(Uint8Array.of(0, tags.length), ...[...words, index + 1 < slices.length ? end : 0].map(bigEndian));
    parts.push(strip, padding);
    start = end;
  });
  return new Blob(parts, { type: "image/tiff" });
}
