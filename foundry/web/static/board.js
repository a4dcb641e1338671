// The server draws every page. These modules keep it fresh, send its forms, and remember what is typed.
import "./actions.js";
import "./colours.js";
import "./comments.js";
import "./drafts.js";
import "./keys.js";
import { follow } from "./live.js";

document.dispatchEvent(new Event("drawn"));
follow();
