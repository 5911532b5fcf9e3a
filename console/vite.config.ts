import { defineConfig, loadEnv } from "vite";

export default defineConfig(({ mode }) => {
  const api = loadEnv(mode, ".", "FALSEWORK_URL").FALSEWORK_URL;
  return {
    build: {
      outDir: "../build/console",
      emptyOutDir: true,
      // The content security policy allows no data: URL.
      assetsInlineLimit: 0,
      // In kB before compression. A test holds the first load to 300 kB after it.
      chunkSizeWarningLimit: 1000,
      rollupOptions: {
        // Libraries say "use client", which means nothing without server components.
        onwarn: (warning, warn) => warning.code !== "MODULE_LEVEL_DIRECTIVE" && warn(warning),
      },
    },
    server: { proxy: api ? { "/api/": { target: api, ws: true } } : undefined },
  };
});
