import "@fontsource-variable/inter";
import "@fontsource-variable/jetbrains-mono";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queries } from "./api/queries";
import { App } from "./shell/app";
import { applyTheme } from "./shell/theme";
import "./ui/base.css";
import "./shell/shell.css";
import "./ui/parts.css";
import "./ui/figures.css";
import "./ui/files.css";

applyTheme();

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
);
