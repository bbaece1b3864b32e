import { STREAM_DRILLS, testDrills } from "../helpers/drills";

testDrills(STREAM_DRILLS, "key");
