// vitest does not export its main class, so the module that defines it gets one more line.
export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.includes("/vitest/dist/") || loaded.format !== "module") return loaded;
  const source = Buffer.from(loaded.source).toString();
  if (!/^(class Vitest|var Vitest = class)\b/m.test(source)) return loaded;
  return { ...loaded, source: `${source}\nglobalThis[Symbol.for("foundry.vitest")]?.(Vitest);` };
}
